imports: [$import monai_shapes]

dataset_dir: null # The images and masks
output_dir: runs/evaluation # The folder for the results
labels: null # Names and mask values, such as {"lesion": 1, "ignore": 255}
masks: null # Which set of masks: a folder's name or a file name's ending
fill_outlines: null # Whether the masks are outlines of solid objects
group_by: null # A regular expression on an image's relative path; its first group names the patient
empty_slices: null # What a volume's or a loop's slices without a mask are: background or unlabelled
first_frame: null # Whether the numbers in the names of single frames' masks count from 0 or 1
include_normal: false # Keep BUSI's scans without a lesion
device: $monai_shapes.default_device() # Such as cpu or cuda:1
bundle_root: $monai_shapes.bundle_folder() # The bundle's folder

# The network and its settings come from inference.yaml, as do these unless they are given.
ensemble: null # Average the folds' networks; False uses models/model.pt alone
flip_averaging: null # Average with the mirrored image. Needs a model trained with mirror
largest_piece: null # Keep only each structure's largest connected component
fill_holes: null # Fill each structure's holes
batch_size: null # Images or tiles at a time

run: $monai_shapes.run_evaluation()
evaluation: "@run"
evaluate: "@run"
