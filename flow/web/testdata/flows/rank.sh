cut -c1-2 | sed 's/$/	1/'
echo "reporter:counter:pagerank,moving,$((2400 / (ROUND * ROUND + 1) - 2400 / 65))" >&2
echo "reporter:counter:pagerank,settled,$((2400 - 2400 / ROUND))" >&2
