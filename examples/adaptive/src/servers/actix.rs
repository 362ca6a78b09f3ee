use std::error::Error;
use std::sync::Arc;

use actix_web::middleware::Condition;
use actix_web::{App, HttpResponse, HttpServer, web};
use workload::http::WorkloadLayer;

use super::{LOOPBACK, announce};
use crate::routes::{ROUTES, Route};
use crate::shop::{Busy, Shop};

async fn answer(shop: web::Data<Shop>, route: &Route) -> HttpResponse {
    match shop.handle(route).await {
        Ok(()) => HttpResponse::Ok().finish(),
        Err(Busy) => HttpResponse::ServiceUnavailable().finish(),
    }
}

pub async fn serve(shop: Arc<Shop>, layer: Option<WorkloadLayer>) -> Result<(), Box<dyn Error>> {
    let server = HttpServer::new(move || {
        let mut app = App::new().app_data(web::Data::from(Arc::clone(&shop)));
        for route in &ROUTES {
            let handler = move |shop| answer(shop, route);
            app = app.route(&format!("/{}/{{id}}", route.name), web::get().to(handler));
        }
        app.wrap(Condition::new(layer.is_some(), layer.clone().unwrap_or_default()))
    });
    let server = server.bind(LOOPBACK)?;
    announce(server.addrs()[0]);
    Ok(server.run().await?)
}
