import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from monai_shapes import InputError, ProbabilityInferer, write_phantoms
from monai_shapes.prediction.predictor import disagreement
from tests.commands import BUNDLES, bundle_command, read_mask, run_here, shell


def predict(bundle, cwd, **options):
    run_here("inference", bundle / "configs" / "inference.yaml", cwd, **options)


def test_the_plain_model_repeats_its_folds_saved_masks(trained, phantoms, tmp_path):
    predict(trained.bundle, tmp_path, dataset_dir=phantoms, ensemble=False)
    for case in pd.read_csv(trained.run / "splits.csv").query("fold == 0")["case"]:
        ours, saved = (
            read_mask(root / "predictions" / "cyst" / f"{case}.png") for root in (tmp_path, trained.run)
        )
        assert (ours != saved).sum() <= 1


def test_the_ensemble_is_the_mean_of_the_folds_until_the_model_changes(trained, phantoms, tmp_path):
    bundle, image = (
        shutil.copytree(trained.bundle, tmp_path / "bundle"),
        phantoms / "images" / "phantom_001.png",
    )

    def probabilities(**options):
        predict(bundle, tmp_path, dataset_dir=image, save_probabilities=True, **options)
        return np.load(tmp_path / "predictions" / "lesion" / "phantom_001.npy").astype(float)

    together, alone = probabilities(), []
    for fold in range(3):
        shutil.copy(bundle / "models" / "folds" / f"fold_{fold}.pt", bundle / "models" / "model.pt")
        alone.append(probabilities(ensemble=False))
    np.testing.assert_allclose(together, np.mean(alone, axis=0), atol=2e-3)
    (bundle / "models" / "folds" / "fold_2.pt").unlink()
    np.testing.assert_array_equal(probabilities(), alone[2])


def test_masks_keep_the_size_orientation_and_geometry_of_their_images(trained, phantoms, tmp_path):
    (images := tmp_path / "images").mkdir()
    picture = Image.open(phantoms / "images" / "phantom_002.png").convert("L")
    picture.save(images / "plain.png")
    exif = Image.Exif()
    exif[274] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(images / "turned.png", exif=exif)
    affine = np.array([[0.5, 0, 0, 3], [0, 0.25, 0, 4], [0, 0, 2, 5], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(np.array(picture).T[..., None], affine), images / "slice.nii.gz")
    predict(trained.bundle, tmp_path, dataset_dir=images)

    plain = read_mask(tmp_path / "predictions/lesion/plain.png")
    assert plain.shape == picture.size[::-1]
    assert plain.any()
    np.testing.assert_array_equal(read_mask(tmp_path / "predictions/lesion/turned.png"), plain)
    volume = nibabel.load(tmp_path / "predictions/lesion/slice.nii.gz")
    np.testing.assert_array_equal(volume.get_fdata()[..., 0].T, plain)
    np.testing.assert_allclose(volume.affine, affine)
    review = pd.read_csv(tmp_path / "predictions/review.csv")
    assert review["disagreement"].is_monotonic_decreasing
    row = review.query("case == 'slice' and structure == 'lesion'").iloc[0]
    assert (row["area_pixels"], row["area_mm2"]) == (plain.sum(), plain.sum() / 8)


def test_a_bad_file_costs_only_itself_and_sets_the_exit_status(trained, phantoms, tmp_path):
    images = shutil.copytree(phantoms / "images", tmp_path / "images")
    (images / "phantom_004.png").write_bytes(b"\x89PNG")
    command = bundle_command("inference", trained.bundle / "configs/inference.yaml", dataset_dir=images)
    result = shell(command, tmp_path, check=False)
    assert result.returncode == 1
    assert "phantom_004.png" in result.stdout.splitlines()[-1]
    assert "Traceback" not in result.stdout
    assert len(list((tmp_path / "predictions" / "cyst").iterdir())) == 23


def test_a_users_masks_and_corrections_are_never_replaced(trained, phantoms, tmp_path):
    with pytest.raises(InputError, match="would be replaced"):
        predict(trained.bundle, tmp_path, dataset_dir=phantoms / "images", output_dir=phantoms / "masks")
    (images := tmp_path / "images").mkdir()
    shutil.copy(phantoms / "images" / "phantom_000.png", images)
    for _ in range(2):  # Its own masks are neither in the way nor taken for images.
        predict(trained.bundle, tmp_path, dataset_dir=images, output_dir=images / "out")
    [mask] = (images / "out" / "cyst").iterdir()
    Image.new("L", (5, 5), 255).save(mask)
    with pytest.raises(InputError, match="edited"):
        predict(trained.bundle, tmp_path, dataset_dir=images / "phantom_000.png", output_dir=images / "out")


def test_an_untrained_bundle_says_how_to_get_weights(phantoms, tmp_path):
    with pytest.raises(InputError, match=r"no trained weights.*run training"):
        predict(BUNDLES / "conformal_unet", tmp_path, dataset_dir=phantoms)
    assert not list(tmp_path.iterdir())


def test_weights_that_do_not_fit_are_an_error(trained, phantoms, tmp_path):
    bundle = shutil.copytree(trained.bundle, tmp_path / "bundle")
    weights = torch.load(bundle / "models" / "model.pt", weights_only=True)
    del weights["head.bias"]
    torch.save(weights, bundle / "models" / "model.pt")
    with pytest.raises(InputError, match=r"model.pt.*do not fit"):
        predict(bundle, tmp_path, dataset_dir=phantoms)


def test_flip_averaging_commutes_with_mirroring_and_needs_mirrored_training():
    network, image = torch.nn.Conv2d(1, 1, 3, padding=1), torch.rand(1, 1, 8, 8)
    inferer = ProbabilityInferer(flip_averaging=True)
    torch.testing.assert_close(inferer(image.flip(-1), network), inferer(image, network).flip(-1))
    with pytest.raises(InputError, match="mirror"):
        ProbabilityInferer(flip_averaging=True, mirror=False)


def test_disagreement_is_one_less_the_mean_pairwise_dice():
    masks = np.array([[[1, 1, 0]], [[0, 1, 1]], [[0, 0, 0]]], bool)
    overlaps = masks[:, 0].astype(int) @ masks[:, 0].T
    assert disagreement(overlaps) == pytest.approx((0.5 + 1 + 1) / 3)
    assert disagreement(np.zeros((2, 2))) == 0
    assert np.isnan(disagreement(overlaps[:1, :1]))


def test_evaluation_scores_new_data_and_reports_a_leak_on_old(trained, phantoms, tmp_path, capsys):
    config = trained.bundle / "configs" / "evaluate.yaml"
    new = write_phantoms(tmp_path / "data", count=6, colour=True, structures=2, seed=5)
    run_here("evaluation", config, tmp_path, dataset_dir=new, output_dir="new")
    assert json.loads((tmp_path / "new/summary.json").read_text())["scores"]["mean"]["all"]["dice"] > 0.7
    assert "Leak" not in capsys.readouterr().out
    run_here("evaluation", config, tmp_path, dataset_dir=phantoms, output_dir="old", ensemble=False)
    for text in (capsys.readouterr().out, (tmp_path / "old/report.html").read_text()):
        assert "trained on 16 of these 24 images" in text
