imports: [$import monai_shapes]

dataset_dir: null # A folder of images, or one image
output_dir: predictions # The folder for the results
spacing: null # For files that state none: mm, [rows, columns], [slices, rows, columns], or a CSV file of image and spacing
output_format: mask # mask: a file for each structure. dicom_seg: a DICOM SEG for each DICOM image or series
ensemble: true # Average the folds' networks; False uses models/model.pt alone
flip_averaging: false # Average with the mirrored image. Needs a model trained with mirror
largest_piece: false # Keep only each structure's largest connected component
fill_holes: false # Fill each structure's holes
save_probabilities: false # Also write <case>.npy: float16, rows first, native size
save_contours: false # spgnet only: also write <case>.json, from the first fold's network
batch_size: 8 # Images or tiles at a time
device: $monai_shapes.default_device() # Such as cpu or cuda:1
bundle_root: $monai_shapes.bundle_folder() # The bundle's folder

# Training fixes these, the plan and the network in the bundle that it writes.
channels: 1
structures: [foreground]
image_size: 160
window: null
mirror: false
max_rotation: 15
plan: {_target_: monai_shapes.Plan, grid: "$[@image_size] * 2", channels: "@channels", window: "@window"}
network_def:
  _target_: monai_shapes.PyramidUNet
  in_channels: "@channels"
  out_channels: $len(@structures)
  pretrained: false

preprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_shapes.LoadScand, plan: "@plan"}
inferer: {_target_: monai_shapes.ProbabilityInferer, flip_averaging: "@flip_averaging", mirror: "@mirror", plan: "@plan"}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_shapes.NativeMasksd, largest_piece: "@largest_piece", fill_holes: "@fill_holes"}
    - {_target_: monai_shapes.LabelMapd}
dataset:
  _target_: Dataset
  data: >-
    $monai_shapes.image_datalist(@dataset_dir, @output_dir, channel_files=@plan.channel_files,
    series=bool(@plan.stack) or @output_format == "dicom_seg")
  transform: "@preprocessing"
writer:
  _target_: monai_shapes.PredictionWriter
  output_dir: "@output_dir"
  structures: "@structures"
  save_probabilities: "@save_probabilities"
  save_contours: "@save_contours"
  output_format: "@output_format"
evaluator:
  _target_: monai_shapes.FolderEvaluator
  device: "@device"
  dataset: "@dataset"
  batch_size: "@batch_size"
  network: "@network_def"
  bundle_root: "@bundle_root"
  ensemble: "@ensemble"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  writer: "@writer"
  spacing: "@spacing"

run: $monai_shapes.run_inference()
inference: "@run"
