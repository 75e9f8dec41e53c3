# Snakemake reads this profile by itself. Locks and freshness are actune's, so that DVC agrees with it.
nolock: true
rerun-incomplete: true
rerun-triggers: mtime
# Each job reports its own progress. `--quiet host` on the command line brings back Snakemake's account of each.
quiet: [rules, host]
