# page, links  ->  page, rank, links
BEGIN { FS = OFS = "\t" }
{ print $1, 1, $2 }
