//! Which protocol a request speaks: gRPC, gRPC-Web, Connect, or plain HTTP for the health check.

mod batched;
mod connect;
mod connection;
mod envelope;
mod grpc;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{self, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use prost_reflect::DescriptorPool;
use tokio::sync::watch;
use tonic::service::Routes;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_web::{GrpcWebLayer, GrpcWebService};
use tower::{Layer, ServiceExt};

pub(super) use self::connection::{accept, tls_acceptor};
use super::server::ServeError;
use super::service::{Method, Service};
use crate::block::proto::DESCRIPTORS;

#[derive(Clone)]
pub(super) struct Protocols {
    service: Arc<Service>,
    grpc: GrpcWebService<Router>,
    descriptors: DescriptorPool,
    ready: watch::Receiver<bool>,
}

impl Protocols {
    pub(super) fn new(
        service: Service,
        health: HealthServer<impl Health>,
        ready: watch::Receiver<bool>,
    ) -> Result<Self, ServeError> {
        let broken = |error: &dyn std::error::Error| ServeError::Descriptors(error.to_string());
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = Routes::new(health.max_decoding_message_size(envelope::MAX_REQUEST_BYTES))
            .add_service(reflection().build_v1().map_err(|error| broken(&error))?)
            .add_service(reflection().build_v1alpha().map_err(|error| broken(&error))?);

        let service = Arc::new(service);
        let router = Method::ALL.into_iter().fold(routes.into_axum_router(), |router, method| {
            let service = service.clone();
            let handler =
                move |Extension(peer), request| async move { grpc::call(&service, method, peer, request).await };
            router.route(&format!("/{}", method.name()), post(handler))
        });
        let descriptors = DescriptorPool::decode(DESCRIPTORS).map_err(|error| broken(&error))?;
        Ok(Self { service, grpc: GrpcWebLayer::new().layer(router), descriptors, ready })
    }

    async fn respond(self, peer: SocketAddr, request: Request) -> Result<Response, Infallible> {
        let is_cross_origin = request.headers().contains_key(header::ORIGIN);
        let mut response = self.route(peer, request).await?;
        // Open to any page, as firecore is. Keys travel in headers, which a browser never adds by itself.
        if is_cross_origin {
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
            response.headers_mut().insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        }
        Ok(response)
    }

    async fn route(self, peer: SocketAddr, mut request: Request) -> Result<Response, Infallible> {
        if request.method() == http::Method::OPTIONS {
            let allowed =
                [(header::ACCESS_CONTROL_ALLOW_HEADERS, "*, authorization"), (header::ACCESS_CONTROL_MAX_AGE, "7200")];
            return Ok((StatusCode::NO_CONTENT, allowed).into_response());
        }
        let content_type = request.headers().get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
        if content_type.is_some_and(|content_type| content_type.starts_with(b"application/grpc")) {
            request.extensions_mut().insert(peer);
            return Ok(self.grpc.oneshot(request).await?.map(Body::new));
        }
        let path = request.uri().path().trim_start_matches('/');
        Ok(match Method::ALL.into_iter().find(|method| method.name() == path) {
            Some(method) => connect::call(&self.service, &self.descriptors, method, peer, request).await,
            None if matches!(path, "" | "healthz") => {
                let is_ready = *self.ready.borrow();
                let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
                (status, [(header::CONTENT_TYPE, "application/json")], format!("{{\"is_ready\":{is_ready}}}"))
                    .into_response()
            }
            None => StatusCode::NOT_FOUND.into_response(),
        })
    }
}
