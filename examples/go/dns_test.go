// Points Go's resolver and HTTP client at zonelet. With zonelet on the PATH, run
// `go test examples/go/dns_test.go`.
package example

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// startZonelet runs a server until the test ends, and returns a resolver that asks only that.
func startZonelet(t *testing.T, flags ...string) *net.Resolver {
	file := filepath.Join(t.TempDir(), "ready.json")
	always := strings.Fields("serve --listen 127.0.0.1:0 --http 127.0.0.1:0 --ephemeral --ready-file")
	server := exec.Command("zonelet", append(append(always, file), flags...)...)
	server.Stderr = os.Stderr
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() { server.Wait(); close(ended) }()
	t.Cleanup(func() { server.Process.Kill(); <-ended })

	var ready struct{ DNS []string }
	for text, _ := os.ReadFile(file); json.Unmarshal(text, &ready) != nil; text, _ = os.ReadFile(file) {
		select {
		case <-ended:
			t.Fatal("zonelet has ended")
		case <-time.After(5 * time.Millisecond):
		}
	}
	return &net.Resolver{
		// The C library's resolver would not call Dial.
		PreferGo: true,
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, ready.DNS[0])
		},
	}
}

func TestRequestByName(t *testing.T) {
	resolver := startZonelet(t, "--zone", "test", "--record", "shop.test 127.0.0.1")
	shop := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer shop.Close()

	dialer := &net.Dialer{Resolver: resolver}
	client := &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}
	response, err := client.Get(strings.Replace(shop.URL, "127.0.0.1", "shop.test", 1))
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal(response, err)
	}
	response.Body.Close()

	// The final dot keeps the host's search domains out.
	var failure *net.DNSError
	if _, err := client.Get("http://gone.test./"); !errors.As(err, &failure) || !failure.IsNotFound {
		t.Fatal(err)
	}
}
