import numpy as np
import pytest

from tests.relax.op.harness import agrees, floats, run

ROW = np.float32([[[[0, 10, 20, 30]]]])
RAMP = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, [0, 5, 35 / 3, 55 / 3, 25, 30]),
        ({"coordinate_transformation_mode": "align_corners"}, [0, 6, 12, 18, 24, 30]),
        ({"method": "nearest_neighbor"}, [0, 0, 10, 20, 20, 30]),
        ({"method": "nearest_neighbor", "rounding_method": "round_prefer_ceil"}, [0, 10, 10, 20, 30, 30]),
        (
            {
                "method": "nearest_neighbor",
                "coordinate_transformation_mode": "asymmetric",
                "rounding_method": "floor",
            },
            [0, 0, 10, 20, 20, 30],
        ),
        (
            {"method": "cubic", "cubic_alpha": -0.5, "coordinate_transformation_mode": "align_corners"},
            [0, 5.52, 12, 18, 24.48, 30],
        ),
        (
            {
                "coordinate_transformation_mode": "tf_crop_and_resize",
                "roi": [0, 0.5, 1, 1.5],
                "extrapolation_value": -1,
            },
            [15, 21, 27, -1, -1, -1],
        ),
    ],
)
def test_resize(attributes, expected):
    agrees(np.float32([[[expected]]]), "image.resize2d", ROW, (1, 6), **attributes)


def test_halving_a_volume_averages_its_cells():
    x = floats(1, 4, 4, 4, 2)
    agrees(x.reshape(1, 2, 2, 2, 2, 2, 2, 2).mean((2, 4, 6)), "image.resize3d", x, 2, layout="NDHWC")


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_sampling_at_a_mirrored_grid_flips_the_image(method, align_corners):
    x, mirror = floats(1, 2, 3, 5), np.float32([[[-1, 0, 0], [0, 1, 0]]])
    grid = run("image.affine_grid", mirror, (3, 5), align_corners)
    agrees(x[..., ::-1], "image.grid_sample", x, grid, method, align_corners=align_corners, symbolic=False)


@pytest.mark.parametrize(("mode", "expected"), [("zeros", 0), ("border", 30), ("reflection", 15)])
def test_sampling_outside_the_image(mode, expected):
    grid = np.float32([2, -1]).reshape(1, 2, 1, 1)
    agrees(
        np.float32([[[[expected]]]]), "image.grid_sample", ROW, grid, padding_mode=mode, align_corners=True
    )


def test_sampling_at_wild_points_stays_inside_the_image():
    grid = np.float32([[[[1e30, -np.inf, np.nan]], [[0, 0, 0]]]])
    assert not run("image.grid_sample", ROW, grid, "nearest").any()


def test_regions():
    rois = np.float32([[0, 0, 0, 6, 6]])
    agrees(
        np.float32([[[[3.75, 5.25], [9.75, 11.25]]]]), "vision.roi_align", RAMP, rois, 2, 0.5, symbolic=False
    )
    agrees(np.float32([[[[5, 7], [13, 15]]]]), "vision.roi_pool", RAMP, rois, 2, 0.5)
    with pytest.raises(IndexError, match="index 1 is outside"):
        run("vision.roi_pool", RAMP, rois + 1, 2, 0.5)


BOXES = np.float32(
    [[[0, 0.6, 0, 0, 2, 2], [0, 0.9, 0, 0, 2, 2.2], [0, 0.1, 5, 5, 6, 6], [1, 0.7, 0, 0, 2, 2]]]
)


def test_valid_boxes_move_to_the_front():
    boxes = np.concatenate([BOXES[:, [0, 1, 3]], np.full((1, 1, 6), -1, "float32")], 1)
    agrees((np.int32([3]), boxes, np.int32([[0, 1, 3, -1]])), "vision.get_valid_counts", BOXES, 0.5)


def test_suppression_is_within_a_class_unless_forced():
    operands = BOXES, np.int32([4]), np.int32([[0, 1, 2, 3]])
    agrees((np.int32([[1, 3, 2, -1]]), np.int32([[3]])), "vision.non_max_suppression", *operands)
    agrees(
        (np.int32([[1, 2, -1, -1]]), np.int32([[2]])),
        "vision.non_max_suppression",
        *operands,
        force_suppress=True,
    )


def test_suppression_in_every_class():
    rows = np.int64([[0, 0, 1], [0, 0, 2], [-1] * 3, [-1] * 3])
    agrees(
        (rows, np.int64([2])),
        "vision.all_class_non_max_suppression",
        BOXES[..., 2:],
        BOXES[:, None, :, 1],
        9,
        0.5,
        0.0,
    )


def test_boxes_are_decoded_from_their_anchors():
    scores, offsets, anchor = (
        np.float32([[[0], [0]]]),
        np.float32([[1, 0, 0, np.log(2)]]),
        np.float32([[[0, 1, 2, 5]]]),
    )
    expected = np.float32([[[-1, 2, 7, 4]]]), np.float32([[[0], [0.5]]])
    agrees(expected, "vision.multibox_transform_loc", scores, offsets, anchor, keep_background=False)
