package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"unicode/utf8"
)

const (
	megabyte = 1_000_000
	gigabyte = 1000 * megabyte
)

// A dataset is a folder that holds the file "data", or what its script makes of that.
type dataset struct {
	// name must change whenever lines does, or old copies are reused.
	name string
	size int
	// lines starts a series. Each call of the result appends the next line.
	lines func(*rand.Rand) (func([]byte) []byte, error)
	then  string
}

func (d dataset) sized(bytes int) dataset    { d.size = bytes; return d }
func (d dataset) with(script string) dataset { d.then = script; return d }

// id names the folder. The Go version is part of it because text comes from GOROOT.
func (d dataset) id() string {
	return fmt.Sprintf("%s-%d-%08x", d.name, d.size, crc32.ChecksumIEEE([]byte(d.then+runtime.Version())))
}

// materialize returns a dataset's folder, which it generates the first time.
func (b *bench) materialize(ctx context.Context, d dataset) (string, error) {
	folder := filepath.Join(b.dir, "inputs", d.id())
	if _, err := os.Stat(folder); d.lines == nil || err == nil {
		return folder, nil
	}
	fmt.Fprintln(b.progress, "generating", folder)
	draft := filepath.Join(b.work, d.id())
	if err := errors.Join(os.MkdirAll(draft, 0o777), os.MkdirAll(filepath.Dir(folder), 0o777)); err != nil {
		return "", err
	} else if err := d.write(filepath.Join(draft, "data")); err != nil {
		return "", err
	} else if _, err := b.shell(ctx, draft).run(d.then + "\nfind . -type f -size +1M -exec sync {} +"); err != nil {
		return "", err
	}
	return folder, os.Rename(draft, folder)
}

func (d dataset) write(path string) error {
	next, err := d.lines(rand.New(rand.NewPCG(1, 2)))
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	var line []byte
	for written := 0; written < d.size && err == nil; written += len(line) {
		line = append(next(line[:0]), '\n')
		_, err = w.Write(line)
	}
	return errors.Join(w.Flush(), file.Close())
}

func random(name string, line func([]byte, *rand.Rand) []byte) dataset {
	return dataset{name: name, lines: func(r *rand.Rand) (func([]byte) []byte, error) {
		return func(to []byte) []byte { return line(to, r) }, nil
	}}
}

func letters(to []byte, r *rand.Rand, n int) []byte {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	for ; n > 0; n -= 10 {
		bits := r.Uint64()
		for i := range min(n, 10) {
			to = append(to, alphabet[bits>>(6*i)&63])
		}
	}
	return to
}

func value(key []byte, r *rand.Rand, n int) []byte { return letters(append(key, '\t'), r, n) }

func records() dataset {
	return random("records", func(to []byte, r *rand.Rand) []byte { return value(letters(to, r, 10), r, 88) })
}

func urls() dataset {
	return random("urls", func(to []byte, r *rand.Rand) []byte {
		return value(letters(append(to, "https://www.example.com/archive/2026/12/articles/"...), r, 10), r, 39)
	})
}

// hotKey gives nine records in ten the same key.
func hotKey() dataset {
	return random("hot-key", func(to []byte, r *rand.Rand) []byte {
		if r.IntN(10) > 0 {
			return value(append(to, "hothothoth"...), r, 88)
		}
		return value(letters(to, r, 10), r, 88)
	})
}

func readings() dataset {
	return random("readings", func(to []byte, r *rand.Rand) []byte {
		return value(fmt.Appendf(to, "sensor%d\t%d", r.IntN(10_000), r.IntN(2_000_000)-1_000_000), r, 30)
	})
}

func longLines() dataset {
	return random("long-lines", func(to []byte, r *rand.Rand) []byte { return value(letters(to, r, 10), r, 10_000+r.IntN(megabyte)) })
}

func goSource() dataset {
	return fromGoRoot("source", func(line []byte) ([]byte, bool) { return line, true })
}

// prose is the text of the comments in Go's source.
func prose() dataset {
	return fromGoRoot("prose", func(line []byte) ([]byte, bool) {
		text, comment := bytes.CutPrefix(bytes.TrimSpace(line), []byte("// "))
		return text, comment && bytes.Count(text, []byte(" ")) >= 5
	})
}

// fromGoRoot takes lines from Go's own source files, in a shuffled order, and starts again when they run out.
func fromGoRoot(name string, pick func(line []byte) ([]byte, bool)) dataset {
	return dataset{name: name, lines: func(r *rand.Rand) (func([]byte) []byte, error) {
		files, err := goFiles()
		r.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
		var rest, line []byte
		turn := 0
		return func(to []byte) []byte {
			for {
				for ; len(rest) == 0; turn++ {
					rest = files[turn%len(files)]
				}
				line, rest, _ = bytes.Cut(rest, []byte("\n"))
				if text, ok := pick(line); ok {
					return append(to, text...)
				}
			}
		}, err
	}}
}

// goFiles leaves out files with bytes that the contenders rightly treat in different ways.
func goFiles() (files [][]byte, err error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("find Go's source: %w", err)
	}
	err = filepath.WalkDir(strings.TrimSpace(string(root))+"/src/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".go" {
			return err
		}
		text, err := os.ReadFile(path)
		if utf8.Valid(text) && !bytes.ContainsFunc(text, func(r rune) bool { return r < '\t' || r == '\r' || r == '\ufeff' }) {
			files = append(files, text)
		}
		return err
	})
	if err == nil && len(files) == 0 {
		err = errors.New("GOROOT holds no Go source to use as text")
	}
	return files, err
}
