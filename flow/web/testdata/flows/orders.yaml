# Fails on the second file, until a file named mended exists.
schedule: {cron: "0 3 29 2 *", timezone: Europe/Paris}
files: [total.sh]
steps:
  - {name: fetch, run: 'echo "folder=$PWD" >> "$JOBFLOW_VALUES"'}
  - name: totals
    input: orders/
    env: {FOLDER: "${{ steps.fetch.values.folder }}"}
    mapper: bash total.sh
    reducer: sum
    attempts: 1
  - {name: publish, run: "true"}
