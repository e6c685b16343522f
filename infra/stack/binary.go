package stack

import (
	"bytes"
	"cmp"
	"context"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

const (
	mainPackage = "github.com/jobflow/jobflow/cmd/jobflow"
	// newestGlibc is the minor version of Amazon Linux 2023's C library.
	newestGlibc = 34
)

// findBinary returns a jobflow for Linux on that architecture: the file given, else
// this program, else one built from this program's source.
func findBinary(ctx context.Context, given, arch string, say func(string)) ([]byte, error) {
	recipe := fmt.Sprintf("CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o jobflow-linux ./cmd/jobflow", arch)
	if given != "" {
		binary, err := readBinary(given, arch)
		if err != nil {
			return nil, fmt.Errorf("--binary: %w: make one with `%s`", err, recipe)
		}
		return binary, nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	binary, mismatch := readBinary(self, arch)
	if mismatch == nil {
		return binary, nil
	}
	say("building jobflow for linux/" + arch)
	if binary, err = buildBinary(ctx, arch); err != nil {
		return nil, fmt.Errorf("the machines need jobflow for linux/%s: %w, and building one failed (%w): make one with `%s` and give it with --binary",
			arch, mismatch, err, recipe)
	}
	return binary, nil
}

func readBinary(path, arch string) ([]byte, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil || info.Path != mainPackage {
		return nil, fmt.Errorf("%s is not a jobflow binary", path)
	}
	built := map[string]string{}
	for _, setting := range info.Settings {
		built[setting.Key] = setting.Value
	}
	if built["GOOS"] != "linux" || built["GOARCH"] != arch {
		return nil, fmt.Errorf("%s is for %s/%s, not linux/%s", path, built["GOOS"], built["GOARCH"], arch)
	}
	binary, err := os.ReadFile(path)
	if err == nil && !portable(binary) {
		err = fmt.Errorf("%s needs a C library that Amazon Linux does not have", path)
	}
	return binary, err
}

// portable reports whether a binary is static, or takes from glibc only what the machines' has.
func portable(binary []byte) bool {
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return false
	}
	// A static binary has no table of imports, which is an error here.
	symbols, _ := file.ImportedSymbols()
	for _, symbol := range symbols {
		var minor int
		if _, err := fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); err != nil || minor > newestGlibc {
			return false
		}
	}
	return true
}

func buildBinary(ctx context.Context, arch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "jobflow-build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "jobflow")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, mainPackage)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	// A binary knows where its source was, unless it was built with -trimpath; then the current folder may hold it.
	if _, source, _, _ := runtime.Caller(0); filepath.IsAbs(source) {
		build.Dir = filepath.Dir(source)
	}
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%.500s", cmp.Or(string(bytes.TrimSpace(output)), err.Error()))
	}
	return os.ReadFile(path)
}
