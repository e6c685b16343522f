package process

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// watcherScript waits for its standard input to close, which happens when jobflow
// ends in any way. It then ends the groups listed on descriptor 3.
const watcherScript = `trap '' HUP INT TERM
read -r _
groups=
while read -r group; do groups="$groups ${group:+-$group}"; done <&3
set -- $groups
[ $# -gt 0 ] || exit 0
kill -s TERM -- "$@"
sleep 2
kill -s KILL -- "$@"`

// lineWidth is the size of one line of the watcher's table.
const lineWidth = 16

// orphans belongs to the operating-system process, as its children do.
var orphans watcher

// watcher ends the running groups if jobflow is killed. They are listed in a
// nameless file that it reads only then, so a task costs it nothing.
type watcher struct {
	mu    sync.Mutex
	table *os.File
	// lifeline is never written or closed.
	lifeline *os.File
	lines    int64
	free     []int64
}

// place is one line of the table.
type place struct {
	watcher *watcher
	line    int64
}

// Expect starts in the background what the first program would otherwise wait for.
func Expect() {
	go func() {
		// A failure is met again, and reported, when a program starts.
		if p, err := orphans.reserve(); err == nil {
			p.release()
		}
	}()
}

// reserve finds a blank line, before the fork, so that a full disk refuses the command.
func (w *watcher) reserve() (place, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.table == nil {
		if err := w.start(); err != nil {
			return place{}, err
		}
	}
	if last := len(w.free) - 1; last >= 0 {
		line := w.free[last]
		w.free = w.free[:last]
		return place{w, line}, nil
	}
	fresh := place{w, w.lines}
	if err := fresh.write(""); err != nil {
		return place{}, err
	}
	w.lines++
	return fresh, nil
}

func (w *watcher) start() error {
	table, err := os.CreateTemp("", "jobflow-groups-")
	if err != nil {
		return err
	}
	if err := os.Remove(table.Name()); err != nil {
		return err
	}
	input, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	cmd := exec.Command("/bin/sh", "-c", watcherScript, "jobflow-watcher")
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.Stdin, cmd.ExtraFiles = input, []*os.File{table}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	w.table, w.lifeline = table, lifeline
	return cmd.Process.Release()
}

func (p place) write(text string) error {
	_, err := p.watcher.table.WriteAt(fmt.Appendf(nil, "%*s\n", lineWidth-1, text), p.line*lineWidth)
	return err
}

// watch and release overwrite a line that reserve has written, so they need no space.
func (p place) watch(group int) { _ = p.write(fmt.Sprint(group)) }

func (p place) release() {
	_ = p.write("")
	p.watcher.mu.Lock()
	defer p.watcher.mu.Unlock()
	p.watcher.free = append(p.watcher.free, p.line)
}
