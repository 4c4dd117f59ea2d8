"""The `streamclust` command, and `python -m streamclust`."""

import gc


def run() -> None:
    # Searching the libraries' own objects for garbage, as they load and at exit, would take a
    # good share of a short run.
    gc.set_threshold(200_000)
    from streamclust.cli import main
    from streamclust.cli.streams import secure_streams

    secure_streams()

    try:
        main(prog_name="streamclust")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
