package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// DefaultAddress is where the page is served unless told otherwise.
const DefaultAddress = "127.0.0.1:8780"

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// CheckAddress refuses to let other machines in without a token.
func CheckAddress(address, token string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("cannot listen on %q: write it as HOST:PORT, such as %s", address, DefaultAddress)
	} else if token == "" && !isLoopback(host) {
		return fmt.Errorf("%s can be reached from other machines, and the page can start and cancel runs: "+
			"set JOBFLOW_TOKEN to a long random text, or listen on loopback, such as %s", address, DefaultAddress)
	}
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// guard keeps other sites out. Without a token, the Host header is what tells this machine's
// user from a site whose name has been pointed at loopback. With one, that site lacks the token.
func guard(token string, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch {
		case token == "" && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			writeError(w, refuse(http.StatusForbidden, "this server answers only to localhost; to reach it by another name, start it with JOBFLOW_TOKEN set"))
		case origins.Check(r) != nil:
			writeError(w, refuse(http.StatusForbidden, "another site may not change anything here"))
		case token != "" && r.URL.Path != "/healthz" && !hasToken(r, token):
			header.Set("WWW-Authenticate", `Basic realm="jobflow: any user name, and the token as the password", charset="UTF-8"`)
			writeError(w, refuse(http.StatusUnauthorized, "give the server's token, as a bearer token or as the password"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func hasToken(r *http.Request, token string) bool {
	_, given, _ := r.BasicAuth()
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = bearer
	}
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
