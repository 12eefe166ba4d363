# One fold is described here; `run` repeats it with a fresh network for each.
imports: [$import monai_shapes]

dataset_dir: null # The images and masks
output_dir: runs/lhmcf_net # The folder for the results
fold: all # A number from 0, or none for one unscored model on everything
folds: 5 # How many folds
split: grouped # grouped keeps a patient in one fold; random allows data leakage; given follows the data's own
split_seed: 0 # Seeds the folds
seed: 0 # Seeds training
train_cases: null # Train each fold on this many of its cases, in whole groups

labels: null # Names and mask values, such as {"lesion": 1, "ignore": 255}
masks: null # Which set of masks: a folder's name or a file name's ending
fill_outlines: null # Whether the masks are outlines of solid objects
group_by: null # A regular expression on an image's relative path; its first group names the patient
empty_slices: null # What a volume's or a loop's slices without a mask are: background or unlabelled
first_frame: null # Whether the numbers in the names of single frames' masks count from 0 or 1
include_normal: false # Keep BUSI's scans without a lesion
window: null # A fixed intensity window, such as [-160,240]
plane: null # In which volumes are sliced, unless their own slices are thick
neighbours: null # Slices on each side that the network also sees

preset: auto # The size of the network and its schedule; auto chooses by the data
presets: # auto takes the first, unless the data, the encoder or its weights call for another
  compact:
    {encoder: efficientnet_b0.ra_in1k, widths: [32, 64, 64, 64], features: 32, token_grid: 4,
     denoiser_width: 16, denoiser_dilation: 2, heaviside: logistic, heaviside_width: 0.25, max_time_step: 6.0,
     image_size: 160, batch_size: 8, lr: 2.0e-3, weight_decay: 1.0e-2, epochs_at_100: 56, least_steps: 400}
  foundation:
    {encoder: vit_small_patch14_reg4_dinov2.lvd142m, widths: [32, 64, 64, 64], features: 32, token_grid: 4,
     denoiser_width: 16, denoiser_dilation: 2, heaviside: logistic, heaviside_width: 0.25, max_time_step: 6.0,
     image_size: 224, batch_size: 8, weight_decay: 1.0e-2,
     lr: 1.0e-3, encoder_rate: 0.1, block_decay: 0.85, frozen: 0.25, max_norm: 1.0,
     epochs_at_100: 20, least_steps: 300, flip_averaging: true}
  paper: # for Kvasir-SEG the paper takes an image_size of 352
    {encoder: resnet101.tv_in1k, widths: [], features: 512, token_grid: 10,
     denoiser_width: 64, denoiser_dilation: 1, heaviside: arctan, heaviside_width: 1.0, max_time_step: 0.35,
     image_size: 256, batch_size: 8, lr: 1.0e-4, weight_decay: 1.0e-4, warm_up: 0.0, epochs: 256}
recipe: $@presets.get(@preset, @presets["compact"])
encoder: $@recipe["encoder"] # A timm model or its name on the hub: convolutional, ViT or Swin
image_size: null # Train on the whole image at this size
batch_size: $@recipe["batch_size"] # For each process
lr: $@recipe.get("fine_lr" if @plan.fine else "lr", @recipe["lr"]) # The highest learning rate
epochs: >-
  $@recipe.get("epochs") or monai_shapes.epochs_for(
  (1.25 * @train_cases if @train_cases else len(@data.cases)) * @plan.tiles_per_case,
  at_100_cases=@recipe["epochs_at_100"], least_steps=@recipe.get("least_steps", 0), batch_size=@batch_size)
val_interval: $(@epochs + 4) // 5 # Epochs between the points of the held-out curve
pretrained: true # The encoder's weights: True for the hub's, a file, or False
init_from: null # A trained bundle or a run folder to fine-tune

stages: 2
hyperbolic: true # false: the parabolic flow
damping: null # a fixed beta in place of the learned one
deep_prior: true
mean_evolution: true # MFE and the background's moving average
initial_velocity: zero # or one, sine, curvature
max_time_step: $@recipe["max_time_step"]
start_noise: 0.0 # added to the first level set in training, so that the flow learns to mend errors

conformal_prob: 0.5 # How often the conformal warp is applied
conformal_alpha: 0.3 # The warp's largest |alpha|
mirror: $@data.mirror # Augment with left-right flips
max_rotation: $@data.max_rotation # The largest rotation, in degrees
flip_averaging: $@mirror and @recipe.get("flip_averaging", False) # Test-time augmentation: average with the mirrored image. Needs mirror
shape_loss: none # The shape loss: none, hbsn or exact
shape_weight: 0.05 # The shape loss's weight lambda
shape_share: null # In place of shape_weight: the shape loss's share of the gradient

device: $monai_shapes.default_device() # Such as cpu or cuda:1
precision: auto # Of training; auto takes bfloat16 where it is native and suits the network
workers: null # How many folds train at a time
upload_pictures: false # Send pictures, file names and the model to a remote MLflow server
in_place: null # Train once on a datalist, and update this bundle
bundle_root: $monai_shapes.bundle_folder() # The bundle's folder

data:
  _target_: monai_shapes.open_dataset
  dataset_dir: "@dataset_dir"
  labels: "@labels"
  masks: "@masks"
  fill_outlines: "@fill_outlines"
  group_by: "@group_by"
  empty_slices: "@empty_slices"
  first_frame: "@first_frame"
  include_normal: "@include_normal"
  window: "@window"
  size: $@image_size or @recipe["image_size"]
splits: $monai_shapes.assign_folds(@data, folds=@folds, split=@split, split_seed=@split_seed)
plan:
  _target_: monai_shapes.draw_plan
  data: "@data"
  grid: $@recipe["image_size"]
  image_size: "@image_size"
  window: "@window"
  plane: "@plane"
  neighbours: "@neighbours"
  adapt: $@preset != "paper"
channels: $@plan.channels
structures: $@data.structures

network_def:
  _target_: monai_shapes.LHMCFNet
  in_channels: "@channels"
  out_channels: $len(@structures)
  pretrained: "@pretrained"
  full_resolution: $@plan.fine
  encoder: "@encoder"
  widths: $@recipe["widths"]
  features: $@recipe["features"]
  token_grid: $@recipe["token_grid"]
  denoiser_width: $@recipe["denoiser_width"]
  denoiser_dilation: $@recipe["denoiser_dilation"]
  heaviside: $@recipe["heaviside"]
  heaviside_width: $@recipe["heaviside_width"]
  max_time_step: "@max_time_step"
  stages: "@stages"
  hyperbolic: "@hyperbolic"
  damping: "@damping"
  deep_prior: "@deep_prior"
  mean_evolution: "@mean_evolution"
  initial_velocity: "@initial_velocity"
  start_noise: "@start_noise"
network: >-
  $monai_shapes.prepare_network(@network_def, @train#dataset, device=@device, init_from=@init_from,
  frozen=@recipe.get("frozen", 0))
loss:
  _target_: monai_shapes.WithShapeLoss
  loss: {_target_: monai_shapes.LHMCFLoss, batch: $@plan.scale is not None or @plan.tiles_per_case > 1}
  shape_loss: "@shape_loss"
  shape_weight: "@shape_weight"
  shape_share: "@shape_share"
optimizer:
  _target_: torch.optim.AdamW
  params: >-
    $monai_shapes.parameter_groups(@network, lr=@optimizer#lr, encoder_rate=@recipe.get("encoder_rate", 1),
    block_decay=@recipe.get("block_decay", 1))
  lr: "@lr"
  weight_decay: $@recipe["weight_decay"]
  fused: true
illustrate: $monai_shapes.lhmcf_pictures

train:
  preprocessing:
    _target_: monai_shapes.BatchAugmentation
    conformal_prob: "@conformal_prob"
    conformal_alpha: "@conformal_alpha"
    mirror: "@mirror"
    max_rotation: "@max_rotation"
  dataset:
    _target_: monai_shapes.GridDataset
    data: $monai_shapes.training_rows(@splits, @fold, cases=@train_cases, seed=@seed)
    source: "@data"
    plan: "@plan"
  dataloader: $monai_shapes.shuffled_loader(@train#dataset, batch_size=@batch_size, seed=@seed)
  inferer: {_target_: monai_shapes.MixedPrecisionInferer, precision: "@precision"}
  handlers:
    - _target_: monai_shapes.ScheduleHandler
      optimizer: "@optimizer"
      kind: $@recipe.get("schedule", "cosine")
      warm_up: $@recipe.get("warm_up", 0.1)
    - {_target_: ValidationHandler, validator: "@validate#evaluator", interval: "@val_interval"}
    - {_target_: monai_shapes.GradientClipping, network: "@network", max_norm: '$@recipe.get("max_norm")'}
  trainer:
    _target_: SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    prepare_batch: $monai_shapes.GridBatch(@train#preprocessing)
    network: "@network"
    inferer: "@train#inferer"
    loss_function: "@loss"
    optimizer: "@optimizer"
    optim_set_to_none: true
    train_handlers: "@train#handlers"
    decollate: false

validate:
  dataset:
    _target_: monai_shapes.GridDataset
    data: $monai_shapes.held_out_rows(@splits, @fold)
    source: "@data"
    plan: "@plan"
    fixed: true
  dataloader: {_target_: torch.utils.data.DataLoader, dataset: "@validate#dataset", batch_size: "@batch_size"}
  inferer: "@train#inferer"
  key_metric: # for the curves only: the final weights are what is scored
    val_dice: {_target_: MeanDice, output_transform: $monai_shapes.masks_and_labels}
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataloader"
    prepare_batch: $monai_shapes.GridBatch()
    network: "@network"
    inferer: "@validate#inferer"
    key_val_metric: "@validate#key_metric"
    decollate: false

run: $monai_shapes.run_training()
training: "@run"
