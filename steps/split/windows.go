package split

import "github.com/jobflow/jobflow/flow/task"

const (
	windowSize = 128 << 10
	// A window that stands for one share of the input yields keysPerShare keys.
	keysPerShare = 128
	// MaxWindowKeys is the most keys that one window yields.
	MaxWindowKeys = 1024
)

// Windows spreads about that many small windows evenly over files. Where they lie
// depends on nothing else. A compressed file has one, at its start, whose Length
// counts the bytes after decompression.
func Windows(files []task.File, count int) []task.Window {
	share := max(1, Size(files)/int64(count))
	var windows []task.Window
	add := func(s task.Split, standsFor int64) {
		keys := min(max(1, standsFor/share)*keysPerShare, MaxWindowKeys)
		windows = append(windows, task.Window{Split: s, Share: standsFor, Keys: int(keys)})
	}
	// Of the files that are smaller than a share, one stands for several.
	var passed int64
	for i := range files {
		file := &files[i]
		standsFor := file.Size
		if file.Size < share {
			if passed += file.Size; passed < share {
				continue
			}
			standsFor, passed = passed, 0
		}
		shares := standsFor / share
		if Compressed(file) {
			add(task.Split{File: file, Length: shares * windowSize * expansion}, standsFor*expansion)
			continue
		}
		pieces := min(shares, (file.Size+windowSize-1)/windowSize)
		for piece := range pieces {
			start, end := file.Size*piece/pieces, file.Size*(piece+1)/pieces
			add(task.Split{File: file, Offset: start, Length: min(end-start, windowSize)}, standsFor/pieces)
		}
	}
	return windows
}
