"""Tells from a file's name what it holds, and names the known formats that are not read."""

from pathlib import Path

from rietrans_lab._data.samples import check_size
from rietrans_lab._formats.bundle import Bundle
from rietrans_lab._formats.epochs import CONTINUOUS, read_epochs
from rietrans_lab._formats.graph_files import read_mtx
from rietrans_lab._formats.matlab import read_mat
from rietrans_lab._formats.numpy_files import read_npy, read_npz
from rietrans_lab._formats.opening import MOST_ARRAY_BYTES, check_file, format_of
from rietrans_lab._formats.source import FOLDER_FILES, Note
from rietrans_lab._formats.uea import read_ts

FORMS = (
    "use an .npz file with x and y, a .mat, .ts, .set or -epo.fif file, a table with --label, an "
    "edge list, or 'digits'"
)
_ARRAYS = {".npz": read_npz, ".npy": read_npy, ".mat": read_mat, ".ts": read_ts}
_EPOCHS = ".fif", ".set"
_AS_ARRAYS = ", which is not read; save its arrays as x and y in an .npz file"
_AS_CSV = ", which is not read; save its table or its edges as CSV"
_NOT_READ = {
    "edf bdf gdf vhdr vmrk eeg cnt mff ds xdf sqd con snirf": CONTINUOUS,
    "fdt": "the data of an EEGLAB set; give the .set file beside it",
    "zip tar tgz bz2 xz zst 7z rar": "an archive; unpack it first",
    "xls xlsb xlsm ods numbers": "a workbook that is not read; save it as a plain .xlsx",
    "pkl pickle p joblib gpickle pt pth": f"a pickle{_AS_ARRAYS}",
    "h5 hdf5 h5ad nwb nc zarr safetensors tfrecord": f"a store of arrays{_AS_ARRAYS}",
    "png jpg jpeg tif tiff bmp gif nii dcm": f"an image{_AS_ARRAYS}",
    "wav mp3 flac ogg mp4 avi": f"sound or video{_AS_ARRAYS}",
    "c3d bvh amc tsf hea": f"a recording of series{_AS_ARRAYS}",
    "libsvm svm svmlight": f"in LIBSVM's format{_AS_ARRAYS}",
    "json jsonl ndjson yaml yml xml html": f"structured text{_AS_CSV}",
    "rds rdata rda sav dta sas7bdat xpt": f"a file of R, SPSS, Stata or SAS{_AS_CSV}",
    "feather arrow orc avro db sqlite duckdb": f"a database's table{_AS_CSV}",
    "dot gv gexf paj adjlist g6 dl nwk newick": f"a format of graphs{_AS_CSV}",
    "obo owl ttl rdf nt": f"an ontology{_AS_CSV}",
    "pdf doc docx": f"a document{_AS_CSV}",
}
_FOLDERS = {
    "dataset_description.json": f"a BIDS data set, where each file is {CONTINUOUS}",
    "*_TRAIN.ts": "a set of the UEA archive; give its *_TRAIN.ts, and --test its *_TEST.ts",
    "ind.*.graph": f"a graph in Planetoid's pickles{_AS_CSV}",
    "*_graph_indicator.txt": "a TUDataset of many graphs, which the command doesn't classify",
    "*.parquet": "a Parquet data set; give one file, or join its parts into one",
    "model.json": "a saved run; give it to `rietrans predict`",
    "*/*.[jp][pn]*g": f"a set of images{_AS_ARRAYS}",
}


def holds_arrays(path: Path) -> bool:
    """Otherwise it holds a table or a graph. A known format that is not read is refused."""
    suffix = format_of(path)
    for suffixes, what in _NOT_READ.items():
        if suffix[1:] in suffixes.split():
            if what == CONTINUOUS:
                check_file(path, MOST_ARRAY_BYTES)
            raise ValueError(f"{path} is {what}")
    return suffix in (*_ARRAYS, *_EPOCHS)


def read_bundle(path: Path, note: Note, channels: list[str] | None = None) -> Bundle:
    """`channels` are those that a model wants, where the format has names for them."""
    if (suffix := format_of(path)) == ".mtx":
        check_size(str(path), (matrix := read_mtx(path)).shape)
        return Bundle.of(path, {"x": matrix.toarray()})
    return read_epochs(path, note, channels) if suffix in _EPOCHS else _ARRAYS[suffix](path)


def graph_files(folder: Path) -> list[Path]:
    """The edges and the features in a folder, which is all that is read from one."""
    holds_arrays(folder)  # some recordings are folders
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    found = [[path for path in files if path.name.lower().endswith(end)] for end in FOLDER_FILES]
    for pattern, what in () if any(found) else _FOLDERS.items():
        if any(folder.glob(pattern)):
            raise ValueError(f"{folder} is {what}")
    for suffix, paths in zip(FOLDER_FILES, found, strict=True):
        if len(paths) != 1:
            have, others = (
                ", ".join(p.name for p in some[:5]) or "none" for some in (paths, files)
            )
            raise ValueError(
                f"{folder} is a folder, so it must hold exactly one *{suffix} file, but has "
                f"{have}; or give one of its files: {others}"
            )
    return [paths[0] for paths in found]
