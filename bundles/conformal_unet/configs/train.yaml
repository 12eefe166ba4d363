# One fold is described here; `run` repeats it with a fresh network for each.
imports: [$import monai_shapes]

dataset_dir: null # left out: phantoms
output_dir: runs/conformal_unet
fold: all # a number from 0, or none for one model on everything
folds: 5
split: grouped # or random
split_seed: 0
seed: 0
include_normal: false # BUSI's scans without a lesion
window: null # [low, high] in place of scaling each image by its own range

preset: compact
presets:
  compact: {encoder: efficientnet_b0.ra_in1k, image_size: 160, batch_size: 8, lr: 1.0e-3, epochs_at_100: 72}
  large:
    {encoder: convnext_tiny.fb_in22k_ft_in1k, image_size: 160, batch_size: 8, lr: 1.0e-3, encoder_rate: 0.1,
     epochs_at_100: 30}
  paper: {encoder: efficientnet_b0.ra_in1k, image_size: 256, batch_size: 8, lr: 1.0e-3, epochs_at_100: 150}
recipe: $@presets[@preset]
encoder: $@recipe["encoder"]
image_size: $@recipe["image_size"]
batch_size: $@recipe["batch_size"]
lr: $@recipe["lr"]
epochs: $monai_shapes.epochs_for(len(@data.cases), at_100_cases=@recipe["epochs_at_100"])
val_interval: $max(1, @epochs // 5) # for the curves only: the final weights are what is scored
pretrained: true # or false, or a file of the encoder's weights
init_from: null # a trained bundle to fine-tune

conformal_prob: 0.5
conformal_alpha: 0.3
mirror: $@data.mirror
max_rotation: $@data.max_rotation
flip_averaging: false
shape_loss: none # or hbsn, or exact
shape_weight: 0.05

device: $monai_shapes.default_device()
upload_pictures: false # to a remote MLflow server, with file names
bundle_root: $monai_shapes.bundle_folder()

data: $monai_shapes.open_dataset(@dataset_dir, size=@image_size, include_normal=@include_normal, window=@window)
splits: $monai_shapes.assign_folds(@data, folds=@folds, split=@split, split_seed=@split_seed)
channels: $@data.channels
structures: $@data.structures

network_def:
  _target_: monai_shapes.PyramidUNet
  in_channels: "@channels"
  out_channels: $len(@structures)
  pretrained: "@pretrained"
  encoder: "@encoder"
network: $monai_shapes.prepare_network(@network_def, @train#dataset, device=@device, init_from=@init_from)
loss:
  _target_: monai_shapes.WithShapeLoss
  loss: {_target_: monai_shapes.DiceBCELoss}
  shape_loss: "@shape_loss"
  shape_weight: "@shape_weight"
optimizer:
  _target_: torch.optim.AdamW
  params: $monai_shapes.parameter_groups(@network, lr=@optimizer#lr, encoder_rate=@recipe.get("encoder_rate", 1))
  lr: "@lr"
  fused: true
illustrate: null

train:
  preprocessing:
    _target_: monai_shapes.BatchAugmentation
    conformal_prob: "@conformal_prob"
    conformal_alpha: "@conformal_alpha"
    mirror: "@mirror"
    max_rotation: "@max_rotation"
  dataset:
    _target_: monai_shapes.GridDataset
    data: $monai_shapes.training_rows(@splits, @fold)
    source: "@data"
    image_size: "@image_size"
  dataloader: $monai_shapes.shuffled_loader(@train#dataset, batch_size=@batch_size, seed=@seed)
  inferer: {_target_: monai_shapes.MixedPrecisionInferer}
  handlers:
    - {_target_: monai_shapes.ScheduleHandler, optimizer: "@optimizer", kind: cosine}
    - {_target_: ValidationHandler, validator: "@validate#evaluator", interval: "@val_interval"}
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
    image_size: "@image_size"
  dataloader: {_target_: torch.utils.data.DataLoader, dataset: "@validate#dataset", batch_size: "@batch_size"}
  inferer: "@train#inferer"
  key_metric:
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
