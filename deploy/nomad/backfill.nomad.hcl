# Runs one `firestellar extract` or `firestellar store` command as shards. See docs/scaling-out.md.

variable "command" {
  description = "The arguments of firestellar, with --stop-block and without --shard."
  type        = list(string)
}

variable "shards" {
  description = "How many parts the range is cut into. Those that do not fit in the cluster wait."
  type        = number
  default     = 8
}

variable "driver" {
  description = "docker, exec or raw_exec."
  type        = string
  default     = "docker"
}

variable "program" {
  description = "For docker, the image. For the other drivers, the binary's path on every client."
  type        = string
}

variable "cpu" {
  description = "For each shard, in MHz."
  type        = number
  default     = 4000
}

variable "memory" {
  description = "For each shard, in MB."
  type        = number
  default     = 2048
}

locals {
  arguments = concat(var.command, ["--shard=$${NOMAD_ALLOC_INDEX}/${var.shards}"])
}

job "firestellar-backfill" {
  type = "batch"

  group "shard" {
    count = var.shards

    # A shard keeps nothing on its machine, so after a failure it may as well go on elsewhere.
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts       = 10
      interval       = "24h"
      delay          = "5s"
      delay_function = "exponential"
      max_delay      = "5m"
    }

    task "firestellar" {
      driver       = var.driver
      kill_timeout = "30s"

      dynamic "config" {
        for_each = var.driver == "docker" ? [var.program] : []
        content {
          image = config.value
          args  = local.arguments
        }
      }

      dynamic "config" {
        for_each = var.driver == "docker" ? [] : [var.program]
        content {
          command = config.value
          args    = local.arguments
        }
      }

      # Each item of the job's Nomad variable, such as AWS_SECRET_ACCESS_KEY, becomes an environment variable.
      template {
        destination = "secrets/environment"
        env         = true
        change_mode = "noop"
        data        = <<-EOT
          {{ if nomadVarExists "nomad/jobs/firestellar-backfill" }}
          {{ with nomadVar "nomad/jobs/firestellar-backfill" }}
          {{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}
          {{ end }}
          {{ end }}
        EOT
      }

      resources {
        cpu    = var.cpu
        memory = var.memory
      }
    }
  }
}
