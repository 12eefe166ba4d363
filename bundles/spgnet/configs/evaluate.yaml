# The network and its settings come from inference.yaml, as does whatever is null here.
imports: [$import monai_shapes]

dataset_dir: null # labelled data, in any layout that training takes
output_dir: runs/evaluation
include_normal: false
ensemble: null
flip_averaging: null
device: $monai_shapes.default_device()
bundle_root: $monai_shapes.bundle_folder()

run: $monai_shapes.run_evaluation()
evaluation: "@run"
evaluate: "@run"
