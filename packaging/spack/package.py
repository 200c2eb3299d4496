"""For a Spack repository of your own. docs/building.md has the steps."""

from spack.package import depends_on, license, variant, version
from spack_repo.builtin.build_systems.cuda import CudaPackage
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Pragmanet(MakefilePackage, CudaPackage):
    """A trainer for convolutional networks whose kernels are OpenMP target regions."""

    has_code = False  # It is built from a clone, with `spack dev-build`.

    license("BSD-2-Clause")
    version("main")

    variant("cudnn", default=False, when="+cuda", description="Add the cuDNN back end")
    variant("mpi", default=True, description="Train over several ranks")
    variant("pictures", default=True, description="Read JPEG, PNG, TIFF and WebP")

    depends_on("cxx", type="build")
    depends_on("pkgconfig", type="build")
    for library in ("cli11", "fmt", "nlohmann-json", "yaml-cpp", "zlib-api", "libcsv", "utf8proc", "protobuf", "onnx"):
        depends_on(library)
    for library in ("opencv+imgcodecs+imgproc", "jpeg", "libpng", "libtiff", "libwebp+libwebpdemux", "libexif"):
        depends_on(library, when="+pictures")
    depends_on("mpi", when="+mpi")
    depends_on("llvm@15:+clang+cuda+libomptarget", when="+cuda")
    depends_on("cuda@11:12", when="+cuda")
    depends_on("nccl", when="+cuda+mpi")
    depends_on("cudnn@8.1:", when="+cudnn")

    @property
    def build_targets(self) -> list[str]:
        return [self.program, *self.settings]

    @property
    def install_targets(self) -> list[str]:
        return ["install", f"PROGRAM={self.program}", f"PREFIX={self.prefix}", *self.settings]

    @property
    def program(self) -> str:
        return "main-cudnn" if "+cudnn" in self.spec else "main" if "+cuda" in self.spec else "main-omp-cpu"

    @property
    def settings(self) -> list[str]:
        spec = self.spec
        settings = [f"MPICXX={spec['mpi'].mpicxx if '+mpi' in spec else 'none'}"]
        if "+cuda" in spec:
            cards = ",".join(f"sm_{arch}" for arch in spec.variants["cuda_arch"].value if arch != "none")
            settings += [f"CXX={spec['llvm'].prefix.bin}/clang++", f"GPU_ARCH={cards or 'sm_80,sm_90'}"]
        roots = {"CUDA_HOME": "cuda", "CUDNN_ROOT": "cudnn", "NCCL_ROOT": "nccl"}
        return settings + [f"{name}={spec[package].prefix}" for name, package in roots.items() if package in spec]
