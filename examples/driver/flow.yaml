# A script decides, while the run is going, which jobs it has.
name: driver
bootstrap:
  scheduler: fair
steps:
  - name: drive
    run: bash drive.sh
