package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/jobflow/jobflow/flow"
)

// showRow sets one row up, prints how to run it by hand, and leaves its folder in place.
func (b *bench) showRow(ctx context.Context, out io.Writer, w workload) (err error) {
	c := w.contenders[slices.IndexFunc(w.contenders, isSubject)]
	sh, err := b.enter(ctx, w)
	if err != nil {
		return err
	}
	s, err := b.set(sh, c)
	defer func() { err = errors.Join(err, s.site.close()) }()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "# %s; remove $OUT between runs, and %s when done\ncd %s\n", w.row(c), b.work, flow.ShellWord(s.dir))
	for _, setting := range s.env {
		fmt.Fprintln(out, "export", flow.ShellWord(setting))
	}
	fmt.Fprintln(out, c.script)
	if s.site != nil {
		fmt.Fprintln(b.progress, "the fleet stays up until Ctrl-C; give each run a new $OUT")
		<-ctx.Done()
	}
	return nil
}
