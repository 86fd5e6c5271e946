# Short names for the CMake commands. Building installs missing packages first, with sudo unless you are root.
CMAKE_FLAGS ?=

.PHONY: all configure demo test package wheel lint docs clean

all: configure
	cmake --build build --target cmd/all lib/all

configure:
	third_party/install-packages build
	cmake --preset release $(CMAKE_FLAGS)

demo: all
	build/bin/convert test/data/segnet/model.tflite build/segnet.circle --target onert --strict --verify

test: configure
	cmake --build build
	ctest --preset release --parallel $$(nproc)

package: all
	third_party/install-packages package
	cd build && cpack

wheel:
	third_party/install-packages build python
	python3 -m pip wheel --quiet --no-deps --wheel-dir build -C build-dir=build-wheel \
	  -C 'cmake.args=--preset=release;-Bbuild-wheel' $(addprefix -C cmake.define.,$(CMAKE_FLAGS:-D%=%)) .

lint:
	.ci/run lint

# The tests that check the generated parts of docs/ write them instead.
docs:
	OPFIT_WRITE_DOCS=1 $(MAKE) test

clean:
	rm -rf build build-*/
