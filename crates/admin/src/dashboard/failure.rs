//! Errors as pages.

use actix_web::HttpRequest;
use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::middleware::Next;

use super::layout::html;
use super::prelude::*;
use super::visit::see_other;

#[derive(Template)]
#[template(path = "failure.html")]
struct Failure {
    status: u16,
    title: &'static str,
    detail: String,
}

#[derive(Template)]
#[template(path = "bare.html")]
struct Bare {
    title: &'static str,
    content: String,
}

/// A handler's error would otherwise be answered as the API's are.
pub async fn as_page(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<BoxBody>> {
    let response = next.call(request).await?.map_into_boxed_body();
    let Some(error) = response.response().error().and_then(|error| error.as_error::<Error>())
    else {
        return Ok(response);
    };
    let page = page(response.request(), error.status(), error.to_string()).await?;
    Ok(response.into_response(page))
}

async fn page(request: &HttpRequest, status: StatusCode, detail: String) -> Result<HttpResponse> {
    let title = match status {
        StatusCode::UNAUTHORIZED => {
            let here = request.uri().path_and_query().map(|here| here.as_str());
            let next = here.filter(|here| !matches!(*here, "/" | "/sign-out"));
            return Ok(see_other(&Params::new().with_some("next", next).at("/sign-in")).finish());
        }
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::GONE => "No longer stored",
        StatusCode::SERVICE_UNAVAILABLE => "The database is not answering",
        _ if status.is_server_error() => "Something went wrong",
        _ => "That cannot be done",
    };
    let failure = Failure { status: status.as_u16(), title, detail: show::sentence(&detail) };
    if status != StatusCode::SERVICE_UNAVAILABLE
        && let Ok(visit) = Visit::of(request.clone()).await
    {
        return visit.page(None, title).headless().status(status).show(&failure);
    }
    Ok(html(status).body(Bare { title, content: failure.render()? }.render()?))
}
