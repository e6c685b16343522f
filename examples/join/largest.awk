# Prints shop name, order and amount for the first three orders after each name.
BEGIN { FS = OFS = "\t" }
$2 == 1 { shop = $1; name = $4; taken = 0; next }
$1 != shop { print "reporter:counter:join,unknown_shop,1" > "/dev/stderr"; next }
++taken <= 3 { print name, $4, $3 }
