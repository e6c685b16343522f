// Package split cuts input files into splits, packs splits into tasks, and opens them.
package split

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/codec"
)

// MinBlock and MaxBlock bound the default block size.
const (
	MinBlock = 4 << 20
	MaxBlock = 128 << 20
)

const (
	maxSplits     = 2_000_000
	blocksPerFile = 16
	// slop is how much longer than the split size a file's last split may be.
	slop = 1.1
)

var errTooMany = fmt.Errorf("the input makes more than %d splits, the limit: use larger splits or fewer files", maxSplits)

// Size returns the total size of files.
func Size(files []task.File) (total int64) {
	for i := range files {
		total += files[i].Size
	}
	return total
}

func codecOf(file *task.File) codec.Codec { return codec.Of(file.Source().Path) }

// Compressed reports whether a file is compressed, and so is read whole.
func Compressed(file *task.File) bool { return codecOf(file) != codec.None }

// Check refuses files in a compression format that cannot be read.
func Check(files []task.File) error {
	for i := range files {
		if err := codecOf(&files[i]).Check(); err != nil {
			return fmt.Errorf("%s: %w", files[i].Source().Path, err)
		}
	}
	return nil
}

// BySize cuts files as Hadoop does, at max(min, min(max, block)) bytes. If maps is
// above 0, the total size / maps is a second maximum, as in Hadoop's older API.
func BySize(files []task.File, sizes flow.Split, maps int) ([]task.Split, error) {
	if maps > 0 {
		if goal := max(1, Size(files)/int64(maps)); sizes.Max == 0 || goal < sizes.Max {
			sizes.Max = goal
		}
	}
	splits := make([]task.Split, 0, len(files))
	for i := range files {
		file, offset := &files[i], int64(0)
		size, whole := splitSize(file.Size, sizes), Compressed(file)
		for !whole && float64(file.Size-offset)/float64(size) > slop && len(splits) < maxSplits {
			splits = append(splits, task.Split{File: file, Offset: offset, Length: size})
			offset += size
		}
		if len(splits) == maxSplits {
			return nil, errTooMany
		}
		splits = append(splits, task.Split{File: file, Offset: offset, Length: file.Size - offset})
	}
	return splits, nil
}

func splitSize(fileSize int64, sizes flow.Split) int64 {
	size := sizes.Block
	if size == 0 {
		size = min(max(MinBlock, (fileSize+blocksPerFile-1)/blocksPerFile), MaxBlock)
	}
	if sizes.Max > 0 {
		size = min(size, sizes.Max)
	}
	return max(size, sizes.Min)
}

// ByLines reads files and cuts them every so many records. A file without records has no split.
func ByLines(ctx context.Context, store infra.Reader, files []task.File, lines int, delimiter string) ([]task.Split, error) {
	perFile := make([][]task.Split, len(files))
	var total atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxOpen)
	for i := range files {
		group.Go(func() (err error) {
			perFile[i], err = cutLines(ctx, store, &files[i], lines, delimiter, &total)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(perFile...), nil
}

func cutLines(ctx context.Context, store infra.Reader, file *task.File, lines int, delimiter string, total *atomic.Int64) ([]task.Split, error) {
	if Compressed(file) {
		return nil, fmt.Errorf("%s is compressed, so it cannot be split by lines: decompress it, or split by size", file.Source().Path)
	}
	input, err := Open(ctx, store, task.Split{File: file, Length: file.Size}, delimiter)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	var splits []task.Split
	for n := 0; ; n++ {
		_, offset, err := input.Record()
		if errors.Is(err, io.EOF) {
			return splits, nil
		}
		if err != nil {
			return nil, err
		}
		if n%lines == 0 {
			if total.Add(1) > maxSplits {
				return nil, errTooMany
			}
			splits = append(splits, task.Split{File: file, Offset: offset, Aligned: true})
		}
		last := &splits[len(splits)-1]
		last.Length = input.records.Offset() - last.Offset
	}
}
