# Reads the centres, then gives each point to the nearest.
BEGIN { FS = OFS = "\t" }
NR == FNR { name[++k] = $1; x[k] = $2; y[k] = $3; next }
/[^ \t]/ {
    for (i = 1; i <= k; i++) {
        distance = ($1 - x[i]) ^ 2 + ($2 - y[i]) ^ 2
        if (i == 1 || distance < least) { least = distance; nearest = i }
    }
    print name[nearest], $1, $2
}
