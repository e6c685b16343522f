//go:build browser

package web_test

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/web"
)

var screenshots = flag.String("screenshots", "", "save a picture of each view in this `folder`")

type browser struct {
	*site
	ctx context.Context
}

func openBrowser(s *site) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.UserDataDir(s.TempDir()), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		// Chromium does not start as root with its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	s.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	s.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	s.Cleanup(func() { _ = chromedp.Cancel(ctx) })
	b := &browser{site: s, ctx: ctx}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.check(chromedp.Do(b.ctx, actions...))
}

// open loads a page, and has it note script errors and anything that the policy blocks.
func (b *browser) open(url string) {
	b.do(chromedp.Navigate(url))
	b.holds(`(window.faults = [], ["error", "unhandledrejection", "securitypolicyviolation"].every((kind) => !addEventListener(kind, (e) => faults.push(e))))`)
}

func (b *browser) holds(condition string) {
	b.Helper()
	if _, err := chromedp.Run(b.ctx, chromedp.Poll[bool](condition, chromedp.WithPollingInterval(50*time.Millisecond), chromedp.WithPollingTimeout(time.Minute))); err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.body.innerText + (window.faults ?? []).map((e) => e.message ?? e.reason?.stack ?? e.violatedDirective)`))
		b.Fatalf("%s: %v\n%s", condition, err, text)
	}
}

func (b *browser) sees(selector, text string) {
	b.Helper()
	b.holds(fmt.Sprintf(`[...document.querySelectorAll(%q)].some((e) => e.textContent.includes(%q))`, selector, text))
}

func (b *browser) click(selector string) {
	b.Helper()
	b.sees(selector, "")
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) start(flow string) {
	b.click(`nav a[href="#/schedules"]`)
	b.click(`button[data-flow="` + flow + `"]`)
	b.click(`dialog[open] button[type=submit]`)
	b.sees("h1", flow)
}

// look checks the view in a narrow, dark window and in a wide, light one.
func (b *browser) look(name string) {
	b.Helper()
	for _, window := range []struct {
		name, scheme string
		width        int64
	}{{"narrow", "dark", 390}, {"wide", "light", 1280}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: window.scheme}}})
		b.check(err)
		b.do(chromedp.EmulateViewport(window.width, 800))
		b.holds(`(scrollTo(0, 0), faults.length === 0 && document.documentElement.scrollWidth <= innerWidth && !document.querySelector("main img, pre b"))`)
		if *screenshots != "" {
			b.do(chromedp.Sleep(300 * time.Millisecond))
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.check(err)
			b.check(os.WriteFile(filepath.Join(*screenshots, name+"-"+window.name+".png"), picture, 0o600))
		}
	}
}

func TestBrowser(t *testing.T) {
	b := openBrowser(startSite(t))
	b.open(b.url)
	b.sees(".empty", "No runs yet")

	b.start("pagerank")
	b.sees("h1 .badge", "succeeded")
	b.sees("figure", "pagerank.moving")
	b.holds(`document.querySelectorAll("figure")[0].querySelectorAll("circle").length === 8 && document.querySelectorAll(".steps .edge").length === 4`)
	b.look("loop")
	b.click(`.node[title^="index"]`)
	b.sees(".step .node", "swap")

	b.start("orders")
	b.sees(".failure pre", "not an amount: <img/src=x/onerror=alert(1)>")
	b.sees(".failure code", "jobflow replay")
	b.click(".attempts tbody a")
	b.sees("pre.log", "<img")
	b.look("failed")

	b.start("training")
	b.sees(".pools td", "etl")
	b.click(`.node[title^="fit"]`)
	b.sees(".attempts h2", "of fit")
	b.click(".attempts tbody a")
	b.sees("pre.log", "fitting <b>")
	b.look("running")
	b.click("button.cancel")
	b.click(`dialog[open] button[type=submit]`)
	b.sees("h1 .badge", "cancelled")
	b.click("button.resume")
	b.click(`dialog[open] button[type=submit]`)
	b.sees("h1 .badge", "running")

	b.click(`nav a[href="#/runs"]`)
	b.sees("td .badge", "running")
	b.look("runs")
	b.touch("enough")
	b.sees(".choices a", "succeeded2")
	b.do(chromedp.SendKeys(chromedp.CSS("input[type=search]"), "totals"))
	b.holds(`document.querySelectorAll("tbody tr").length === 1 && document.activeElement.value === "totals"`)

	b.check(os.WriteFile(filepath.Join(b.dir, "orders.yaml"), []byte("<img src=x>: 1\nsteps: [{name: a, run: x}]"), 0o600))
	b.click(`nav a[href="#/schedules"]`)
	b.sees(".failure", "last good version")
	b.sees(".flow td", "Europe/Paris")
	b.look("schedules")

	lookAtAFleet(b)
}

func lookAtAFleet(b *browser) {
	a := newArchive(b.T)
	a.addRuns(120)
	a.addJob(8000, 8)(0, 5000)
	a.check((&fleet.Board{Store: a.store, Root: a.root}).PostWorker(a.Context(), fleet.Worker{ID: "worker-00", Fleet: "default", Slots: 8, Running: 6}))
	server := httptest.NewServer(web.Handler(a.config()))
	defer server.Close()
	b.open(server.URL + "/#/runs/big")
	b.sees(".legend", "5,000 attempts")
	b.look("big")
	b.click(`nav a[href="#/runs"]`)
	b.sees("h1", "Runs")
	b.click(".pager a")
	b.sees(".pager", "51–100 of 121")
	a.check((&fleet.Board{Store: a.store, Root: a.root}).PostRun(a.Context(), fleet.Run{ID: "big", Fleet: "default", Weight: 1, Demand: 3000}))
	b.click(`nav a[href="#/workers"]`)
	b.sees(".fleet td", "6 of 8")
	b.look("workers")
	server.Close()
	b.sees("#connection", "reconnecting")
}
