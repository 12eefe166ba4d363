imports: [$import monai_shapes]

{{ options("dataset_dir", output_dir="runs/evaluation") }}
{{ options("labels", "masks", "fill_outlines", "group_by", "empty_slices", "first_frame", "include_normal") }}
{{ options(device="$monai_shapes.default_device()", bundle_root="$monai_shapes.bundle_folder()") }}

# The network and its settings come from inference.yaml, as do these unless they are given.
{{ options(ensemble=None, flip_averaging=None, largest_piece=None, fill_holes=None, batch_size=None) }}

run: $monai_shapes.run_evaluation()
evaluation: "@run"
evaluate: "@run"
