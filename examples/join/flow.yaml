# Joins orders to shops, and keeps each shop's three largest. The sort does the work:
# a shop's name comes first, then its orders from the largest down.
name: join
files: [largest.awk]
steps:
  - name: largest
    input:
      - path: shops.tsv
        mapper: awk -F'\t' 'NF > 1 { print $1 "\t1\t0\t" $2 }'
      - path: orders.csv
        mapper: awk -F, 'NF > 1 { print $2 "\t2\t" $3 "\t" $1 }'
    key_fields: 3               # shop, kind of record, amount
    partition_by: -k1,1         # a shop's records meet at one reducer
    sort_by: -k1,1 -k2,2 -k3,3nr
    reducer: awk -f largest.awk
    reducers: 2
    output: out/largest
    if_exists: overwrite
