# page, links  ->  page, rank, links
BEGIN { FS = OFS = "\t" }
!/[^ \t]/ { next }
NF != 2 { print "not a page, a tab and its links: " $0 > "/dev/stderr"; exit 1 }
{ print $1, 1, $2 }
