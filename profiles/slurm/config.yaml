# snakemake --profile profiles/slurm all
# Each job asks for a GPU per process when params.yaml has `runtime: {device: cuda}`, and for none otherwise.
executor: slurm
jobs: 50
cores: 16  # the most that one job may have
latency-wait: 60
slurm-requeue: true  # a pre-empted job goes back into the queue, and resumes from its checkpoint
retries: 3  # so does one that reaches its time limit, which Snakemake counts as a failure

set-threads:
  download: 1
  prepare: 16
  cache: 4
  pretrain: 8
  evaluate: 4
  finetune: 8
  encode: 8
  features: 8
  adapt: 4
  student: 8
  sweep: 1
  theory: 4
  select: 4
  export: 2
  tables: 1

# Add slurm_account and slurm_partition here if your cluster needs them.
default-resources:
  mem_mb: 4000
  runtime: 60  # minutes
  nodes: 1  # a job's processes find each other, and their GPUs, on one machine
set-resources:
  download: {runtime: 240}
  prepare: {mem_mb: 8000, runtime: 240}
  cache: {mem_mb: 8000, runtime: 120}
  pretrain: {mem_mb: 16000, runtime: 1440}
  evaluate: {mem_mb: 8000, runtime: 120}
  finetune: {mem_mb: 16000, runtime: 1440}
  encode: {mem_mb: 8000}
  features: {mem_mb: 8000, runtime: 240}
  adapt: {mem_mb: 8000}
  student: {mem_mb: 16000, runtime: 1440}
  theory: {mem_mb: 8000, runtime: 240}
  select: {mem_mb: 16000, runtime: 240}
