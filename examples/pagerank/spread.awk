# Passes each page on, and gives each page that it links to a share of its rank.
BEGIN { FS = "\t" }
{
    print $1 "\tpage\t" $2 "\t" $3
    count = split($3, links, ",")
    for (i = 1; i <= count; i++)
        printf "%s\tshare\t%.10f\n", links[i], $2 / count
}
