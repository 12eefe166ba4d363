"""The decoder for AVI and MP4."""

from pathlib import Path

import cv2
import numpy as np

from .scan import LOOP, Scan, require_bearable

VIDEO_SUFFIXES = (".avi", ".mp4", ".mov")
CONTAINERS = (b"AVI ", b"ftyp", b"moov", b"mdat", b"wide")
FEWEST_FRAMES = 0.9  # of those that the header counts, which include any that an editor has trimmed


def read_video(path: Path) -> Scan:
    with path.open("rb") as file:
        start = file.read(12)
    # FFmpeg goes by the content, and would follow a playlist to other files.
    if start[4:8] not in CONTAINERS and start[8:] not in CONTAINERS:
        raise ValueError("it is not an AVI or MP4 video")
    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    frames: list[np.ndarray] = []
    try:
        stated = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
        while (frame := video.read()[1]) is not None:
            require_bearable((*frame.shape[1::-1], max(stated, len(frames) + 1)))
            frames.append(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    finally:
        video.release()
    if len(frames) < max(1, FEWEST_FRAMES * stated):
        raise ValueError(f"it is truncated or its codec is unknown: {len(frames)} frames could be decoded")
    return Scan(np.stack(frames), lossy=True, stack=LOOP) if frames[1:] else Scan(frames[0], lossy=True)
