name: nightly
params: {region: eu, day: null, n: 3}
env: {LC_ALL: C}
secrets: [API_TOKEN]
files: [map.py, lib/, s3://b/geo.db#geo.db]
archives: [venv.tar.gz#venv]
libjars: [udf.jar]
properties:
  my.region: ${{ params.region }}
staging:
  root: s3://bucket/jobflow
  replication: multi-region
  replicas: [s3://bucket-west/jobflow]
bootstrap:
  scheduler: fair
  pools: {etl: {weight: 3, min: 1, max: 8}, adhoc: {}}
  properties: {mapreduce.map.maxattempts: 4}
  actions:
    - {name: packages, run: ./install.sh}
weight: 0.5
schedule: {cron: "30 2 * * *", timezone: Europe/Paris, catchup: latest, overlap: skip}
notify: {webhook_secret: SLACK_URL, "on": [failed, cancelled]}
emr: {release: emr-7.10.0, instance_type: m7g.xlarge, instances: 5, spot: true, subnet: subnet-1, service_role: a, instance_role: b}
steps:
  - name: join-logs
    schedule: "@hourly"
    input:
      - logs/${{ strftime(run.time - duration("1h"), "%F/%H") }}
      - {path: users/, mapper: [awk, -f, users.awk]}
    exclude: "*.tmp"
    require_success: true
    wait: 2h
    output: out/${{ params.day }}
    if_exists: overwrite
    mapper: awk '{print $1}'
    combiner: sum
    reducer: sum
    reducers: auto
    split: {min: 1MB, max: 64MB, block: 32MiB}
    key_fields: 2
    sort_by: -k1,1 -k2,2nr
    partition_by: -k1,1
    compress: zstd
    cache: true
    ok_exit: [0, 1]
    attempts: 2
    timeout: 90s
    on_failure: continue
    pool: etl
    fleet: big
  - name: cluster
    loop: {until: steps.measure.values.shift < 0.001 || counters.g.moved == 0, max: 20, from: seeds}
    files: ["${{ loop.previous }}#centroids"]
    steps:
      - {name: assign, mapper: ./assign.py, split: {lines: 100}}
      - name: measure
        run: |
          ./measure.py
          echo done
  - name: sweep
    needs: []
    each: [{rate: 0.1}, {rate: "${{ params.n }}"}]
    concurrency: 2
    if: item.rate > 0
    spark: {app: train.py, class: Main, args: ["${{ item.rate }}"], conf: {spark.executor.memory: 2g}}
  - name: by-range
    each: {range: "${{ params.n }}", concurrency: 2}
    jar: {path: a.jar, class: Main, args: ["${{ steps.join-logs.output }}"]}
  - {name: by-glob, each: {glob: "in/*"}, run: [cat, "${{ item }}"]}
  - {name: by-lines, each: {lines: ids.txt}, run: true}
  - {name: alert, if: failed(), env: {WHY: "${{ run.error }}"}, run: ./alert.sh}
