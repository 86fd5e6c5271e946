# Short names for the CMake commands. Building installs missing packages first, with sudo unless you are root.
CMAKE_FLAGS ?=
PYTHON ?= python3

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

# Built with Python 3.12 or later, it serves every Python from 3.12 on. With the same CXX, ccache serves it.
wheel:
	third_party/install-packages build python
	rm -rf build-wheel/unrepaired build/opfit-*.whl
	$(PYTHON) -m venv --clear build-wheel/venv
	build-wheel/venv/bin/pip install --quiet --disable-pip-version-check -r third_party/wheel-requirements.txt
	CXX="$${CXX:-c++}" build-wheel/venv/bin/pip wheel --quiet --no-deps --no-build-isolation -w build-wheel/unrepaired \
	  -C build-dir=build-wheel -C 'cmake.args=--preset=release;-Bbuild-wheel' \
	  $(addprefix -C cmake.define.,$(CMAKE_FLAGS:-D%=%)) .
	PATH="$$PWD/build-wheel/venv/bin:$$PATH" auditwheel repair --wheel-dir build build-wheel/unrepaired/*.whl

lint:
	.ci/run lint

# The tests that check the generated parts of docs/ write them instead.
docs:
	OPFIT_WRITE_DOCS=1 $(MAKE) test

clean:
	rm -rf build build-*/
