#!/usr/bin/env bash
set -euo pipefail
scripts=$(dirname "$(realpath "$0")")

readonly usage="usage: $0 [--jpeg] [--url URL] [FOLDER]
Downloads MNIST's four IDX files into FOLDER (default: the project's MNIST/) and checks their digests.
  --jpeg      also writes them out as the paper's train/<digit>/*.jpg and test/<digit>/*.jpg
  --url URL   another mirror: the address to which each file's name, with .gz, is added"

fail() { echo "error: $1" >&2 && exit "${2:-1}"; }

url=https://ossci-datasets.s3.amazonaws.com/mnist
folder=$(dirname "$scripts")/MNIST
jpeg=false
while (($# > 0)); do
  case $1 in
    --jpeg) jpeg=true ;;
    --url)
      [[ -n ${2:-} ]] || fail '--url needs an address' 2
      url=$2 && shift
      ;;
    -h | --help) echo "$usage" && exit ;;
    -*) fail "there is no option $1; see --help" 2 ;;
    *) folder=$1 ;;
  esac
  shift
done

if $jpeg && [[ -e $folder/train || -e $folder/test ]]; then
  fail "$folder already has a train or test folder; move it away, or name another FOLDER"
fi
! $jpeg || command -v python3 >/dev/null || fail '--jpeg needs python3'
mkdir -p "$folder"
scratch=$(mktemp -d "$folder/.download-XXXXXX")
trap 'rm -rf "$scratch"' EXIT

has_digest() { [[ $(sha256sum <"$1") == "$2  -" ]]; }

download() {
  if command -v curl >/dev/null; then curl -fsSL "$1" -o "$2"; else wget -nv "$1" -O "$2"; fi
}

# The digests are of the unpacked files, since mirrors compress them differently.
while read -r digest name; do
  if [[ -e $folder/$name ]]; then
    has_digest "$folder/$name" "$digest" || fail "$folder/$name is there already and is not MNIST's; move it away"
    continue
  fi
  address=${url%/}/$name.gz
  echo "downloading $address"
  reason=$(download "$address" "$scratch/packed" 2>&1) || fail "cannot download $address (${reason//$'\n'/ }); try --url"
  if ! gzip -dcf <"$scratch/packed" >"$scratch/$name" 2>/dev/null || ! has_digest "$scratch/$name" "$digest"; then
    fail "$address is not MNIST's file: its SHA-256 differs; try another mirror with --url"
  fi
  mv "$scratch/$name" "$folder/"
done <"$scripts/mnist.sha256"

if $jpeg; then
  python=python3
  if ! "$python" -c 'import PIL' 2>/dev/null; then
    echo 'installing Pillow into a temporary folder, to write the JPEGs'
    python3 -m venv "$scratch/python"
    python=$scratch/python/bin/python
    "$python" -m pip install -q --disable-pip-version-check pillow
  fi
  "$python" "$scripts/mnist_to_jpeg.py" "$folder" "$scratch"
  mv "$scratch/train" "$scratch/test" "$folder/"
fi
echo "MNIST is in $folder"
