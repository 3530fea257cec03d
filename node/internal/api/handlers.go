package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/site"
)

func (s *Server) configure(r *http.Request) (client.Self, error) {
	settings, err := readJSON[client.Settings](r)
	if err != nil {
		return client.Self{}, err
	}
	if err := s.site.SetShedder(settings.Shedder); err != nil {
		return client.Self{}, badRequest{err}
	}
	return s.site.Self(), nil
}

func (s *Server) deploy(r *http.Request) (client.Deployment, error) {
	sql, err := readText(r)
	if err != nil {
		return client.Deployment{}, err
	}
	return s.site.Deploy(r.Context(), sql)
}

func (s *Server) drop(r *http.Request) (client.Deployment, error) {
	return s.site.Drop(r.Context(), r.PathValue("name"))
}

func (s *Server) explain(r *http.Request) ([]client.Explanation, error) {
	sql, err := readText(r)
	if err != nil {
		return nil, err
	}
	return s.site.Explain([]site.Script{{Text: sql}})
}

func (s *Server) explainQuery(r *http.Request) (client.Explanation, error) {
	return s.site.ExplainQuery(r.PathValue("name"))
}

func (s *Server) invite(r *http.Request) (client.Invitation, error) {
	invitation, err := readJSON[client.Invitation](r)
	if err != nil {
		return invitation, err
	}
	invitation.Token, err = s.federation.Invite(r.Context(), invitation.Uses)
	return invitation, err
}

// tailOptions are the parameters of a request for results.
type tailOptions struct {
	style  format.Style
	writer format.WriterOptions
	from   int64
}

func readTailOptions(parameters url.Values) (o tailOptions, err error) {
	o = tailOptions{style: format.JSONLines, from: results.Head}
	o.writer.NoFormulaGuard = parameters.Get("formula_guard") == "false"
	if parameters.Has("format") {
		if o.style, err = format.ParseStyle(parameters.Get("format")); err != nil {
			return o, badRequest{err}
		}
	}
	if parameters.Has("from") {
		if o.from, err = strconv.ParseInt(parameters.Get("from"), 10, 64); err != nil || o.from < 0 {
			return o, badRequest{fmt.Errorf("from must be a _seq, or 0 for the oldest result, and not %q", parameters.Get("from"))}
		}
	}
	return o, nil
}

// tail streams results until the query ends or the client goes.
func (s *Server) tail(w http.ResponseWriter, r *http.Request) {
	options, err := readTailOptions(r.URL.Query())
	if err != nil {
		refuse(w, statusOf(err), err)
		return
	}
	log, live, err := s.site.Results(r.PathValue("name"))
	if err != nil {
		refuse(w, statusOf(err), err)
		return
	}
	if !live && options.from == results.Head {
		// A finite query is over too soon for anyone to catch its head.
		options.from = 0
	}
	w.Header().Set("Trailer", client.ErrorTrailer)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if options.style == format.JSONLines {
		w.Header().Set("Content-Type", "application/jsonl")
	}

	printer := results.NewPrinter(w, options.style, options.writer, log.Columns(), true)
	flush := func() error { return errors.Join(printer.Flush(), http.NewResponseController(w).Flush()) }
	reader := log.NewReader(options.from)
	for {
		b, first, err := reader.Next(r.Context(), flush)
		if err == nil {
			err = printer.WriteNumbered(b, first)
		}
		if err != nil {
			if flush() == nil && !errors.Is(err, io.EOF) {
				w.Header().Set(client.ErrorTrailer, url.QueryEscape(err.Error()))
			}
			return
		}
	}
}
