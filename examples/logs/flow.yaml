# An hourly roll-up and a daily report. `jobflow serve flow.yaml` follows the schedules;
# `jobflow backfill flow.yaml --from 2027-01-01T01:00 --to 2027-01-02` fills in one day.
name: logs
steps:
  - name: hourly
    schedule: "0 * * * *"
    output: out/hourly/${{ strftime(run.time - duration("1h"), "%F/%H") }}
    if_exists: overwrite
    steps:
      - name: fetch   # stands in for copying that hour's log from a web server
        env:
          HOUR: ${{ strftime(run.time - duration("1h"), "%H") }}
        run: awk -f fake-log.awk > "$JOBFLOW_OUTPUT/access.log"
      - name: statuses
        mapper: awk '{ print $3 "\t1" }'
        reducer: sum

  # At midnight this waits for the day's last hour, and for any hour that is still owed.
  - name: daily
    schedule: "0 0 * * *"
    needs: [hourly]
    input: out/hourly/${{ strftime(run.time - duration("1h"), "%F") }}/*
    require_success: true
    output: out/daily/${{ strftime(run.time - duration("1h"), "%F") }}
    if_exists: overwrite
    reducer: sum
