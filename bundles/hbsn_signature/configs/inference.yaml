imports: [$import monai_shapes]

dataset_dir: null # a folder of masks, or one mask
output_dir: signatures
exact: $@network_def#pretrained is True # the exact solver, unless there are weights of your own
save_plots: true
pretrained: true # the package's weights, or a file of others
device: $monai_shapes.default_device()
bundle_root: $monai_shapes.bundle_folder()

network_def: {_target_: monai_shapes.HBSN, pretrained: "@pretrained"}
preprocessing:
  _target_: Compose
  transforms: [{_target_: monai_shapes.LoadShaped}]
dataset:
  _target_: Dataset
  data: $monai_shapes.mask_datalist(@dataset_dir, @output_dir)
  transform: "@preprocessing"
inferer: {_target_: monai_shapes.SignatureInferer, exact: "@exact"}
handlers:
  - {_target_: monai_shapes.SignatureWriter, output_dir: "@output_dir", save_plots: "@save_plots"}
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: {_target_: torch.utils.data.DataLoader, dataset: "@dataset"}
  network: $@network_def.to(@device)
  inferer: "@inferer"
  val_handlers: "@handlers"
  decollate: false

run: $monai_shapes.run_signature_inference()
inference: "@run"
