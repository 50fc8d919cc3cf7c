"""Pictures of any MuJoCo model, with or without a screen."""

import copy
import importlib
import os
import sys
import warnings
import weakref
from typing import Any

import mujoco
import numpy as np


class Renderer:
    """Draws `model` at a given `qpos`, from a named camera or else from MuJoCo's default view.

    `mujoco.Renderer` fixes its OpenGL back end when MuJoCo is imported, and without `MUJOCO_GL` picks
    one that needs a screen. This one looks for a back end when it is made, so nothing needs OpenGL
    until there is something to draw. The picture has the size of the model's offscreen buffer.
    """

    def __init__(self, model: mujoco.MjModel, camera: str | int | None = None) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        self._camera = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, self._camera)
        if camera is not None:
            self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
            self._camera.fixedcamid = model.camera(camera).id
        self._viewport = mujoco.MjrRect(0, 0, model.vis.global_.offwidth, model.vis.global_.offheight)
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + 1000)
        self._gl, self._context = _open(model)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        # Also runs at exit, while the OpenGL library is still there to be called.
        self.close = weakref.finalize(self, _free, self._gl, self._context)

    def draw(self, qpos: np.ndarray, **fields: np.ndarray) -> np.ndarray:
        """A `[height, width, 3]` image of bytes. `fields` are more of MjData's, such as `mocap_pos`."""
        if not self.close.alive:
            raise RuntimeError("this renderer has been closed")
        model, data = self._model, self._data
        for name, values in {"qpos": qpos, **fields}.items():
            getattr(data, name)[:] = values
        mujoco.mj_fwdPosition(model, data)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, self._camera, everything, self._scene)
        image = np.empty((self._viewport.height, self._viewport.width, 3), np.uint8)
        with self._gl.as_current():
            mujoco.mjr_render(self._viewport, self._scene, self._context)
            mujoco.mjr_readPixels(image, None, self._viewport, self._context)
        return image[::-1].copy()


def limit_picture(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy that draws at 640 × 480. Some models ask for sizes that take seconds a frame on a CPU."""
    model = copy.copy(model)
    model.vis.global_.offwidth, model.vis.global_.offheight = 640, 480
    model.vis.quality.shadowsize = min(model.vis.quality.shadowsize, 2048)
    return model


def _back_ends() -> list[str]:
    """The names of MuJoCo's OpenGL modules to try, in order."""
    chosen = os.environ.get("MUJOCO_GL", "").strip().lower()
    if chosen in ("disable", "disabled", "off", "false", "0"):
        raise RuntimeError(f"cannot render: MUJOCO_GL={chosen} switches OpenGL off")
    if chosen in ("glx", "wgl"):
        return ["glfw"]
    if chosen in ("egl", "osmesa", "cgl", "glfw"):
        return [chosen]
    return {"linux": ["egl", "glfw", "osmesa"], "darwin": ["cgl", "glfw"]}.get(sys.platform, ["glfw"])


def _open(model: mujoco.MjModel) -> tuple[Any, mujoco.MjrContext]:
    failures = []
    for name in _back_ends():
        environment, modules = set(os.environ), set(sys.modules)
        try:
            with warnings.catch_warnings():
                # GLFW reports a missing screen as a warning.
                warnings.filterwarnings("error", module="glfw")
                kind = importlib.import_module(f"mujoco.{name}").GLContext
                # Without this default, a context that fails to open prints a traceback when collected.
                kind = type(kind.__name__, (kind,), {"_context": None})
                gl = kind(model.vis.global_.offwidth, model.vis.global_.offheight)
            gl.make_current()
            return gl, mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except Exception as error:  # a missing library surfaces as almost any type, AttributeError included
            failures.append(f"{name}: {error}")
            # PyOpenGL binds to one platform on import, which would doom the next back end too.
            if "PYOPENGL_PLATFORM" not in environment:
                os.environ.pop("PYOPENGL_PLATFORM", None)
            for module in set(sys.modules) - modules:
                if module.startswith(("OpenGL", f"mujoco.{name}")):
                    del sys.modules[module]
    raise RuntimeError(
        "cannot render: no OpenGL back end works. Install EGL (on Debian and Ubuntu, libegl1 and "
        "libgl1-mesa-dri), or set MUJOCO_GL to a back end that you have. Tried:\n  " + "\n  ".join(failures)
    )


def _free(gl: Any, context: mujoco.MjrContext) -> None:
    with gl.as_current():
        context.free()
    gl.free()
