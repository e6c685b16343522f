# Reads the centres, then moves each to the middle of its points.
BEGIN { FS = "\t" }
NR == FNR { name[++k] = $1; before[$1] = $0; next }
{ x[$1] += $2; y[$1] += $3; points[$1]++ }
END {
    for (i = 1; i <= k; i++) {
        c = name[i]
        centre = points[c] ? sprintf("%s\t%.4f\t%.4f", c, x[c] / points[c], y[c] / points[c]) : before[c]
        if (centre != before[c]) moved++
        print centre
    }
    print "reporter:counter:kmeans,moved," moved + 0 > "/dev/stderr"
}
