// A service that logs JSON, and trusts its flags.
package main

import (
	"flag"
	"log/slog"
	"net/http"
	"os"
	"time"
)

type region struct{ name string }

func main() {
	name := flag.String("region", "eu", "the region; it must be known, or the start fails")
	poll := flag.String("poll", "5s", "how often to retry after an error")
	flag.Parse()
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	for worker := range 30 {
		log.Info("worker started", "worker", worker)
		go time.Sleep(time.Hour)
	}
	if _, err := time.ParseDuration(*poll); err != nil {
		log.Error("cannot load the configuration", "error", err)
		log.Info("flushing metrics")
		log.Info("goodbye")
		os.Exit(1)
	}
	log.Info("serving", "region", map[string]*region{"eu": {"Europe"}}[*name].name)
	panic(http.ListenAndServe(":8080", nil))
}
