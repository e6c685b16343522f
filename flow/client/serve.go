package client

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/catalog"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/serve"
	"github.com/jobflow/jobflow/flow/web"
)

type (
	// Backfill is a range of a flow's ticks to run.
	Backfill = serve.Backfill
	// Backfilled is what a backfill did.
	Backfilled = serve.Backfilled
)

// Scheduling says where the runs of ticks go, and who hears of them.
type Scheduling struct {
	// Engine and Fleet are as in a Request.
	Engine, Fleet string
	Log           *slog.Logger
}

// Serving describes a server.
type Serving struct {
	Scheduling
	// Paths holds flow files and folders of them.
	Paths []string
	// Params go to every flow that has them.
	Params map[string]string
	// Check, if set, may refuse a flow.
	Check func(*flow.Flow) error
	// MaxRuns is how many runs it coordinates at once; 0 means 16.
	MaxRuns int
	// Listen is the page's address; empty means 127.0.0.1:8780. Any but loopback needs a Token.
	Listen, Token string
	GC            GCOptions
}

// Serve fires schedules and serves the page until ctx ends. Then it leaves its runs to the next server.
func (c *Client) Serve(ctx context.Context, serving Serving) error {
	address, heads := cmp.Or(serving.Listen, web.DefaultAddress), catalog.New(c.store, c.root)
	base, err := c.base(serving.Scheduling)
	if err = cmp.Or(err, web.CheckAddress(address, serving.Token)); err != nil {
		return err
	}
	server, err := serve.New(serve.Config{
		Base: base, Paths: serving.Paths, Load: serving.load, Params: serving.Params, MaxRuns: serving.MaxRuns, Catalog: heads,
		GC: func(ctx context.Context) error {
			_, err := c.GC(ctx, serving.GC)
			return err
		},
	})
	if err != nil {
		return err
	}
	// A root that is out of reach from the start is a mistake in the set-up, which waiting will not cure.
	if _, err := journal.RunIDsAfter(ctx, c.store, c.root, layout.NewRunID(time.Now())); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return errors.New(err.Error() + ": pick another address with --listen")
	}
	// Whoever sees the page finds the flows on it. A pass logs its own faults.
	_ = server.Pass(ctx)
	site := &http.Server{
		Handler:           web.Handler(web.Config{Store: c.store, Root: c.root, Catalog: heads, Server: server, Runs: c, Token: serving.Token}),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	base.Log.Info("listening", "url", "http://"+listener.Addr().String(), "root", c.Root())
	running, stop := context.WithCancel(ctx)
	defer stop()
	closed := make(chan error, 1)
	go func() {
		closed <- site.Serve(listener)
		stop()
	}()
	server.Run(running)
	site.Close()
	if err := <-closed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s Serving) load(file string) (*flow.Flow, error) {
	f, err := Load(file, Checks(s.Engine)...)
	if err == nil && s.Check != nil {
		err = s.Check(f)
	}
	return f, err
}

// Backfill runs the ticks in a range that have not succeeded, in order. One that fails
// does not stop the rest, and is no error. Cancelling ctx cancels those that are running.
func (c *Client) Backfill(ctx context.Context, backfill Backfill, scheduling Scheduling) (Backfilled, error) {
	base, err := c.base(scheduling)
	if err != nil {
		return Backfilled{}, err
	} else if backfill.Flow, err = admit(backfill.Flow, Checks(scheduling.Engine)...); err != nil {
		return Backfilled{}, err
	}
	return backfill.Run(ctx, base)
}

func (c *Client) base(s Scheduling) (serve.Base, error) {
	s.Log = cmp.Or(s.Log, slog.New(slog.DiscardHandler))
	_, err := c.engine(s.Engine)
	if s.Fleet != "" {
		err = cmp.Or(err, checkFleet(s.Fleet))
	}
	return serve.Base{Store: c.store, Root: c.root, Runner: runner{c, s}, User: userName(), Lease: c.office().Lease, Log: s.Log}, err
}

// runner coordinates runs for a server or a backfill.
type runner struct {
	client *Client
	Scheduling
}

func (r runner) Start(ctx context.Context, order serve.Order) (serve.Wait, error) {
	id, submission, err := r.client.submission(order.Flow, Request{
		Params: order.Params, At: order.At, Steps: order.Steps, Engine: r.Engine, Fleet: r.Fleet, ID: order.ID, File: order.File,
	})
	if err != nil {
		return nil, err
	}
	submission.Tick = order.Tick
	crew, err := r.client.newCrew(ctx, id, submission, r.observer(id))
	if err != nil {
		return nil, err
	}
	office, refusal := r.client.office(), crew.Preparer.Preflight(ctx)
	if refusal != nil && (order.Tick == nil || ctx.Err() != nil) {
		return nil, refusal
	}
	return waitOf(crew.start(ctx, func() (*coordinator.Charge, error) {
		if refusal != nil {
			return office.Refuse(ctx, id, submission, refusal)
		}
		return office.Submit(ctx, id, submission)
	}))
}

func (r runner) Adopt(ctx context.Context, head Head) (serve.Wait, error) {
	return waitOf(r.client.Adopt(ctx, head, r.observer(head.ID)))
}

func (r runner) Resume(ctx context.Context, id string) (serve.Wait, error) {
	return waitOf(r.client.Resume(ctx, id, Resumption{Observer: r.observer(id)}))
}

func waitOf(handle *Handle, err error) (serve.Wait, error) {
	if err != nil {
		return nil, err
	}
	return handle.Wait, nil
}

func (r runner) observer(id string) Observer { return logged{log: r.Log.With("run", id)} }

// logged passes what a coordinator says to a log.
type logged struct {
	silence
	log *slog.Logger
}

func (l logged) Say(text string) { l.log.Info("note", "text", text) }
