# Adds up each page's shares, and counts the pages whose rank is still moving.
BEGIN { FS = "\t" }
NR > 1 && $1 != page { finish() }
{ page = $1 }
$2 == "page" { before = $3; links = $4 }
$2 == "share" { shares += $3 }
END {
    if (NR) finish()
    print "reporter:counter:pagerank,moving," moving + 0 > "/dev/stderr"
}

function finish(    rank) {
    rank = 0.15 + 0.85 * shares
    if (rank - before > 0.0001 || before - rank > 0.0001) moving++
    printf "%s\t%.10f\t%s\n", page, rank, links
    shares = before = 0
    links = ""
}
