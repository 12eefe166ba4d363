imports: [$import monai_shapes]

dataset_dir: null # a folder of images, or one image
output_dir: predictions
ensemble: true # false: models/model.pt alone
flip_averaging: false
largest_piece: false
fill_holes: false
save_probabilities: false
save_contours: false # as JSON, in native pixels
batch_size: 8
device: $monai_shapes.default_device()
bundle_root: $monai_shapes.bundle_folder()

# Training fixes these, and the network, in the bundle that it writes.
channels: 1
structures: [foreground]
image_size: 160
window: null
mirror: false
max_rotation: 15
network_def:
  _target_: monai_shapes.SPGNet
  in_channels: "@channels"
  out_channels: $len(@structures)
  pretrained: false

preprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_shapes.LoadScand, size: "@image_size", channels: "@channels", window: "@window"}
inferer: {_target_: monai_shapes.ProbabilityInferer, flip_averaging: "@flip_averaging", mirror: "@mirror"}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_shapes.NativeMasksd, largest_piece: "@largest_piece", fill_holes: "@fill_holes"}
    - {_target_: monai_shapes.LabelMapd}
dataset:
  _target_: Dataset
  data: $monai_shapes.image_datalist(@dataset_dir, @output_dir)
  transform: "@preprocessing"
writer:
  _target_: monai_shapes.PredictionWriter
  output_dir: "@output_dir"
  structures: "@structures"
  save_probabilities: "@save_probabilities"
  save_contours: "@save_contours"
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

run: $monai_shapes.run_inference()
inference: "@run"
