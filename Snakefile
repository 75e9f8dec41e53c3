from actune.workflow.engines import Pipeline

pipeline = Pipeline(workflow)


rule all:
    input:
        pipeline.stamp("tables"),
        pipeline.reported(report),


include: "pipeline/rules/data.smk"
include: "pipeline/rules/models.smk"
include: "pipeline/rules/results.smk"


onstart:
    pipeline.start()


onsuccess:
    pipeline.print_summary()
