#!/usr/bin/env bash
# Adds a job for each batch, to run side by side, and then one that totals them.
set -euo pipefail

names=()
for batch in batches/*.tsv; do
    name=$(basename "$batch" .tsv)
    names+=("$name")
    jobflow add-steps - <<END
- name: $name
  input: $batch
  reducer: sum
END
done

# While this waits, its slot goes to the jobs.
jobflow add-steps --wait - <<END
- name: total
  needs: [$(IFS=,; echo "${names[*]}")]
  reducer: sum
  output: out/totals
  if_exists: overwrite
END
cat out/totals/part-*
