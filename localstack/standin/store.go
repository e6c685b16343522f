package standin

import (
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/s3store"
)

// Store returns the server's S3, for programs that may not import adapters.
func (s *Server) Store() infra.Store { return s3store.New(s.Config()) }
