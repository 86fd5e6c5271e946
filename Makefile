# Short names for the CMake commands. Building installs missing packages first, with sudo unless you are root.
CMAKE_FLAGS ?=

.PHONY: all configure demo test lint clean

all: configure
	cmake --build build --target cmd/all

configure:
	third_party/install-packages build
	cmake --preset release $(CMAKE_FLAGS)

demo: all
	build/bin/convert test/data/segnet/model.tflite build/segnet.circle --verify

test: configure
	cmake --build build
	ctest --preset release --parallel $$(nproc)

lint:
	.ci/run lint

clean:
	rm -rf build build-*/
