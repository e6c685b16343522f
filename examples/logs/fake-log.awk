# Makes up an hour of requests: 100 and one more for each hour of the day, of which
# every tenth is not found and the rest succeed.
BEGIN {
    for (i = 1; i <= 100 + ENVIRON["HOUR"]; i++)
        printf "%s:%02d /page/%d %d\n", ENVIRON["HOUR"], i % 60, i % 7, i % 10 ? 200 : 404
}
