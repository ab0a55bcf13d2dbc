#!/usr/bin/env bash
# Install toolchains for these tests: install.sh [main] [rknn] [litert] [ultralytics]
# Each gets an environment of its own, since their requirements clash. It needs uv, and npm for main.
# The versions in docs/runtimes.md were installed under Python 3.11.
set -euo pipefail
folder=${ORTOPS_TOOLCHAINS:-$(dirname "$0")/../../.toolchains}

for name in "${@:-main}"; do
    uv venv -q --allow-existing -p python3 "$folder/$name"
    install() { uv pip install -q -p "$folder/$name" "$@"; }
    case $name in
    main)
        install numpy tensorrt-rtx MNN tract 'opencv-python-headless>=5.1'
        install --no-deps pnnx ncnn
        npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$folder" onnxruntime-web
        ;;
    rknn)
        install --no-deps rknn-toolkit2
        install 'onnx==1.18.*' 'numpy<2' 'protobuf<5' 'opencv-python-headless<4.12' 'setuptools<80' \
            torch onnxruntime psutil ruamel.yaml scipy tqdm fast-histogram
        ;;
    litert) install 'onnx2tf<2' ;;
    ultralytics) install ultralytics onnx onnxruntime ;;
    *) echo "there is no toolchain named $name" >&2 && exit 2 ;;
    esac
done
