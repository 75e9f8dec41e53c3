# Snakemake reads this profile by itself. Locks and freshness are actune's, so that DVC agrees with it.
nolock: true
rerun-incomplete: true
rerun-triggers: mtime
